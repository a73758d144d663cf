"""Everything that a command writes for people passes here, since it may hold users' text."""

import codecs
import io
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from typing_extensions import Buffer

from mapreduce.raw_files import Writable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Tabs and line ends stay. What a terminal would obey is spelled out, as in `\\x1b`."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def show(text: str, *, flush: bool = False) -> None:
    """A command's result."""
    print(escape_controls(f"{text}\n"), end="", flush=flush)


def say(text: str) -> None:
    """Progress, notes and errors."""
    print(escape_controls(f"{text}\n"), end="", file=sys.stderr, flush=True)


@contextmanager
def data_output() -> Iterator[IO[bytes]]:
    """A pipe or a file gets the very bytes, and a terminal gets text with controls escaped."""
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        return
    with io.BufferedWriter(_Screen()) as screen:
        yield screen


class _Screen(Writable):
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def write(self, data: Buffer) -> int:
        sys.stdout.write(escape_controls(self._decoder.decode(data)))
        return len(memoryview(data))

    def close(self) -> None:
        sys.stdout.write(self._decoder.decode(b"", final=True))
        super().close()
