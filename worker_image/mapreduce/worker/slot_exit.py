"""Ends a slot that has run the job's code."""

import atexit
import ctypes
import sys


def exit_as_a_program(inherited_modules: list[str]) -> None:
    """Wait for threads, run exit hooks and close files, as Python does at a program's end."""
    # Python drops a hook's arguments once all hooks have run, and before it takes modules apart.
    atexit.register(id, _LeavesLibrariesWhole(inherited_modules))
    # `sys.exit` would unwind into the frames of the processes that this one was forked from.
    ctypes.pythonapi.Py_Exit(0)


class _LeavesLibrariesWhole:
    """Taking them apart would copy every page that the slot shares with its worker.

    Our own modules may hold the job's objects, so they end as the job's do.
    """

    def __init__(self, modules: list[str]) -> None:
        self._libraries = [name for name in modules if name.partition(".")[0] != "mapreduce"]

    def __del__(self) -> None:
        libraries = [sys.modules.pop(name, None) for name in self._libraries]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(libraries))
