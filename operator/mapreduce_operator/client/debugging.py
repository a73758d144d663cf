"""Lets tasks run in the command's own process, with its terminal and a debugger."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from types import FrameType
from typing import Any


@contextmanager
def tasks_in_this_process() -> Iterator[None]:
    """What tasks and their child processes print goes to stderr, as it does from workers."""
    sys.stdout.flush()
    stdout, hook = os.dup(1), sys.breakpointhook
    os.dup2(2, 1)
    if "PYTHONBREAKPOINT" not in os.environ:
        sys.breakpointhook = _debug
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.breakpointhook = hook
        os.dup2(stdout, 1)
        os.close(stdout)


def _debug(*_: object, **__: object) -> None:
    import bdb
    import pdb

    class Debugger(pdb.Pdb):
        def trace_dispatch(self, frame: FrameType, event: str, arg: Any) -> Any:
            try:
                return super().trace_dispatch(frame, event, arg)
            except bdb.BdbQuit:
                # Otherwise `quit` would be a failed attempt, and the task would run again.
                raise KeyboardInterrupt from None

    Debugger(stdout=sys.__stdout__).set_trace(sys._getframe(1))
