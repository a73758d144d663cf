"""Ends the job's code as the end of a slot would, in a process that goes on."""

import atexit
import contextlib
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from mapreduce.usercode import loading
from mapreduce.usercode.slot_instances import close_slot_instances
from mapreduce.worker.open_files import flush_open_files


@contextlib.contextmanager
def ending_the_code(scratch: Path) -> Iterator[None]:
    """Libraries stay imported, so their hooks wait for the end of the process."""
    hooks: list[tuple[str, partial[Any]]] = []
    threads = set(threading.enumerate())
    really_register, really_unregister = atexit.register, atexit.unregister

    def register(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> object:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        hooks.append((caller, partial(function, *args, **kwargs)))
        return really_register(function, *args, **kwargs)

    def unregister(function: Callable[..., Any]) -> None:
        hooks[:] = [(caller, hook) for caller, hook in hooks if hook.func != function]
        really_unregister(function)

    try:
        with mock.patch.multiple(atexit, register=register, unregister=unregister):
            yield
    finally:
        try:
            close_slot_instances()
        except (Exception, SystemExit):
            traceback.print_exc()
        with loading.unloading() as modules:
            for hook in [hook for caller, hook in reversed(hooks) if caller in modules]:
                really_unregister(hook.func)
                try:
                    hook()
                except (Exception, SystemExit):
                    traceback.print_exc()
        flush_open_files()
        # Dropping the globals closes their files. A thread may still need them, and the caller
        # may still use a module that is installed.
        if all(thread.daemon for thread in set(threading.enumerate()) - threads):
            for names in map(vars, modules.values()):
                if Path(names.get("__file__") or "").is_relative_to(scratch):
                    names.clear()
