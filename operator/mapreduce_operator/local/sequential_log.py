"""Copies what tasks print in this process to a log like a worker's."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from mapreduce.protocol.log_times import time_prefix
from mapreduce.worker.task_log import LONGEST_LINE


class SequentialLog:
    """It wraps Python's streams and not their descriptors, so a debugger keeps its terminal."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._prefix = self._partial = ""

    @contextmanager
    def of_attempt(self, path: Path, label: str) -> Iterator[None]:
        self._path, self._prefix = path, f"[{label}] "
        stdout, stderr = (cast(TextIO, _Copying(each, self)) for each in (sys.stdout, sys.stderr))
        try:
            with redirect_stdout(stdout), redirect_stderr(stderr):
                yield
        finally:
            self.add("\n" if self._partial else "")
            self._path = None

    def add(self, text: str) -> None:
        if self._path is None:  # A logging handler may keep its stream.
            return
        *lines, self._partial = (self._partial + text).split("\n")
        if len(self._partial) > LONGEST_LINE:
            lines, self._partial = [*lines, self._partial], ""
        if lines:
            marked = (f"{self._prefix}{line}\n".encode(errors="backslashreplace") for line in lines)
            # A full disk under the log is no reason to fail a task.
            with suppress(OSError), self._path.open("ab") as file:
                file.writelines(time_prefix() + line for line in marked)


class _Copying:
    def __init__(self, stream: TextIO, log: SequentialLog) -> None:
        self._stream, self._log = stream, log

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._log.add(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
