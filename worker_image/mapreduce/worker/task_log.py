"""Copies what a slot prints to the worker's log, each line marked with its attempt."""

import asyncio
import os
import sys
from contextlib import suppress

from mapreduce.protocol.log_times import time_prefix

TAIL_BYTES = 4000
LONGEST_LINE = 64 * 1024
PIPE_BYTES = 64 * 1024


class TaskLog:
    def __init__(self, descriptor: int, with_times: bool) -> None:
        self._descriptor, self._with_times = descriptor, with_times
        self._prefix = self._partial = self._tail = b""
        os.set_blocking(descriptor, False)
        asyncio.get_running_loop().add_reader(descriptor, self._copy)

    def begin(self, label: str) -> None:
        self._prefix, self._tail = f"[{label}] ".encode(), b""

    def end(self) -> str:
        """The attempt's last lines."""
        self._copy()
        if self._partial:
            self._write([self._partial])
            self._partial = b""
        return self._tail.decode(errors="replace")

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)

    def _copy(self) -> None:
        try:
            data = os.read(self._descriptor, PIPE_BYTES)
        except BlockingIOError:
            return
        if not data:
            asyncio.get_running_loop().remove_reader(self._descriptor)
        self._tail = (self._tail + data)[-TAIL_BYTES:]
        *lines, self._partial = (self._partial + data).split(b"\n")
        if len(self._partial) > LONGEST_LINE:
            lines, self._partial = [*lines, self._partial], b""
        self._write(lines)

    def _write(self, lines: list[bytes]) -> None:
        prefix = time_prefix() + self._prefix if self._with_times else self._prefix
        with suppress(OSError):  # A full disk under the log is no reason to fail a task.
            sys.stdout.buffer.write(b"".join(prefix + line + b"\n" for line in lines))
            sys.stdout.buffer.flush()
