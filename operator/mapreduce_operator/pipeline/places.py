"""Where in the user's code an operation was written, as messages show it."""

import functools
import inspect
import os
import sys
from typing import Any

from mapreduce.pipeline.operation import Operation

_OURS = os.path.dirname(__file__) + os.sep


def shown_file(path: str) -> str:
    """A notebook's cell by its number, and a file below the current folder by its short path."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if label := shell and shell.compile.format_code_name(path):
        return " ".join(label)
    return path.removeprefix(os.getcwd() + os.sep)


def written(
    kind: str, argument: Any, name: str, options: dict[str, Any] | None = None
) -> Operation:
    """An operation, with the place from which the user called this package."""
    frame, called = sys._getframe(), ""
    while frame.f_back and frame.f_code.co_filename.startswith(_OURS):
        frame, called = frame.f_back, frame.f_code.co_name
    place = f"{shown_file(frame.f_code.co_filename)}, line {frame.f_lineno}"
    if name and not name.startswith(f"{called}("):  # It is part of one such as `near_distinct`.
        place = f"{called}() in {place}"
    return Operation(kind, argument, name, place, options or {})


def call_text(method: str, argument: Any) -> str:
    """Such as `filter(is_long)` or `group_by('site')`."""
    while isinstance(argument, functools.partial):
        argument = argument.func
    if not callable(argument):
        return f"{method}({'' if argument is None else repr(argument)})"
    named = argument if inspect.isroutine(argument) or inspect.isclass(argument) else type(argument)
    return f"{method}({getattr(named, '__name__', 'function').strip('<>')})"
