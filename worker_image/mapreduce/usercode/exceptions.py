"""Turns an exception into the error that the user reads: their frames, and the record at fault."""

import bdb
import reprlib
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import mapreduce
from mapreduce.errors import Fault, InfrastructureError, JobError, UserCodeError

ENGINE = f"{Path(mapreduce.__file__).parent}/"
FUSED = "<fused operations>"
"""The file name of a pipeline's mappers and reducers."""
_PLACE, _UNPACK = "_mapreduce_place", "_mapreduce_unpack"
_LONGEST_SUMMARY = 1000
_LONGEST_TRACEBACK = 3000

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 160
_brief.maxdict = _brief.maxlist = _brief.maxtuple = 12
_brief.maxlevel = 3


def brief(value: object) -> str:
    """A repr that stays short, and cheap, however large the value is."""
    try:
        return _shorten(_brief.repr(value[:200] if isinstance(value, bytes) else value), 400)
    except ValueError:  # Python refuses to print an int of thousands of digits.
        return f"<{type(value).__name__}>"


def summary(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        text = f"SystemExit: sys.exit({error.code!r}) was called"
    elif isinstance(error, JobError):
        text = str(error)
    elif isinstance(error, SyntaxError):
        text = f"{type(error).__name__}: {error.msg}"
    else:
        text = "".join(traceback.format_exception_only(error)).strip()
    return _shorten(text, _LONGEST_SUMMARY)


def _shorten(text: str, length: int) -> str:
    """Also escapes lone surrogates, which no message could carry."""
    if len(text) > length:
        text = f"{text[: length // 3]} ... {text[-2 * length // 3 :]}"
    return text.encode(errors="backslashreplace").decode()


def _advice(error: BaseException) -> str:
    """For code that works in the user's own shell, and so fails for no reason that they can see."""
    if isinstance(error, ModuleNotFoundError):
        return "To have workers install a package, list it in code.requirements."
    if isinstance(error, FileNotFoundError) and not str(error.filename or "/").startswith("/"):
        return "Tasks run in a folder of their own: to put a file there, list it in files."
    return ""


def set_place(error: BaseException, place: str, unpack: Callable[[Any, Any], Any]) -> None:
    """For a function that calls several of the user's, to say which one failed, and on what.

    `unpack` turns the key and the value that it was called with into those that the user knows.
    """
    vars(error).update({_PLACE: place, _UNPACK: unpack})


def as_known(fault: Fault, key: Any, value: Any) -> Any:
    unpack = getattr(fault, "__dict__", {}).get(_UNPACK)
    return unpack(key, value) if unpack else (key, value)


class ExplainedError(JobError):
    """Already says where it happened."""


_PASSED_ON = (
    KeyboardInterrupt,
    bdb.BdbQuit,
    GeneratorExit,
    InfrastructureError,
    UserCodeError,
    ExplainedError,
)


class ErrorExplainer:
    """Knows which files are the user's."""

    def __init__(self, folder: str = "") -> None:
        self._folder = folder and f"{folder}/"
        self._files: set[str] = set()
        self._header: Callable[[], Sequence[str]] = tuple

    @contextmanager
    def showing(self, header: Callable[[], Sequence[str]]) -> Iterator[None]:
        """While a mapper runs. A title that passed for a CSV header shows only as a KeyError."""
        self._header = header
        try:
            yield
        finally:
            self._header = tuple

    def add_file(self, name: str) -> None:
        """Count a file outside the code's folder as the user's."""
        self._files.add(name)

    def is_users(self, error: BaseException) -> bool:
        """False for an error that is already explained, and for the engine's disk's or store's."""
        if isinstance(error, _PASSED_ON):
            return False
        if not isinstance(error, OSError):
            return True
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        known = [name for name in files if self.owns(name) or name.startswith(ENGINE)]
        return bool(known) and self.owns(known[-1])

    def explain(self, error: BaseException, place: str) -> BaseException:
        """The error to raise in place of `error`. `place` is such as "in the mapper, at ..."."""
        if isinstance(error, bdb.BdbQuit):
            return KeyboardInterrupt()  # Quitting the debugger stops the run, and is no failure.
        if not self.is_users(error):
            return error
        kind = ExplainedError if isinstance(error, JobError) else UserCodeError
        return kind(self.describe(error, place))

    def describe(self, error: BaseException, place: str) -> str:
        if inner := vars(error).get(_PLACE):
            # Only the user's own files hold records in a form that they would know.
            read = place.removeprefix("in the mapper, at ")
            is_theirs = read != place and not read.startswith(("step://", "code://"))
            place = f"{inner}\nfrom {read}" if is_theirs else inner
        lines = [
            summary(error),
            _shorten(place, 2000),
            _advice(error) or self._header_read(error),
            self._users_traceback(error),
        ]
        return "\n".join(filter(None, lines))

    def _header_read(self, error: BaseException) -> str:
        if not isinstance(error, KeyError) or not (names := self._header()):
            return ""
        shown = _shorten(str(list(names)), 600)
        return f"The file's header was read as {shown}. If that is a title above it, set skipRows."

    def _users_traceback(self, error: BaseException) -> str:
        report = traceback.TracebackException.from_exception(error)
        self._keep_users_frames(report)
        if not report.stack and not isinstance(error, SyntaxError):
            if report.__cause__ is not None and report.__cause__.stack:
                report = report.__cause__
            elif isinstance(error, JobError | ImportError) or _PLACE in vars(error):
                return ""
            else:
                # No line of the user's is at fault, so the engine's lines are the only clue.
                report = traceback.TracebackException.from_exception(error)
        text = "".join(report.format()).rstrip()
        return _shorten(text.replace(self._folder, ""), _LONGEST_TRACEBACK)

    def shown(self, file: str) -> str:
        return file.removeprefix(self._folder)

    def owns(self, name: str) -> bool:
        return name in self._files or bool(self._folder and name.startswith(self._folder))

    def _keep_users_frames(self, report: "traceback.TracebackException") -> None:
        """Keep the user's frames and those of the libraries that they call."""
        kept = []
        inside = False
        for frame in report.stack:
            if self.owns(frame.filename):
                inside = True
            elif frame.filename.startswith(ENGINE):
                inside = False
            if inside and not frame.filename.startswith(("<frozen importlib", FUSED)):
                kept.append(frame)
        report.stack[:] = kept
        for linked in (report.__cause__, report.__context__, *(report.exceptions or ())):
            if linked is not None:
                self._keep_users_frames(linked)
