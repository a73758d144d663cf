"""Ends a slot that has run the job's code."""

import atexit
import ctypes
import sys

from mapreduce.worker.open_files import flush_open_files


def exit_as_a_program(inherited_modules: list[str]) -> None:
    """Wait for threads, run exit hooks and close files, as Python does at a program's end."""
    # Python drops a hook's arguments once all hooks have run, and before it takes modules apart.
    atexit.register(id, _AfterExitHooks(inherited_modules))
    # `sys.exit` would unwind into the frames of the processes that this one was forked from.
    ctypes.pythonapi.Py_Exit(0)


class _AfterExitHooks:
    def __init__(self, inherited_modules: list[str]) -> None:
        # Our own modules hold the job's objects, so they end as the job's do.
        self._libraries = [n for n in inherited_modules if n.partition(".")[0] != "mapreduce"]

    def __del__(self) -> None:
        # A library may hold a file, as `logging` does a handler's, and so keep it from closing.
        flush_open_files()
        # Taking libraries apart would copy every page that the slot shares with its worker.
        libraries = [sys.modules.pop(name, None) for name in self._libraries]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(libraries))
