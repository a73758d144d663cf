"""What a crash search's process leaves for the agent, in memory that outlives it.

It is the paper's last gasp, but written before each call, so it holds however the process dies.
"""

import ctypes
import json
import mmap
import signal
import struct
from pathlib import Path
from typing import Self

Span = tuple[int, int]
"""A call's number and size."""
_SPAN = struct.Struct("qq")


def _mapped(path: Path, size: int) -> mmap.mmap:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a+b", buffering=0) as file:
        file.write(bytes(size - file.tell()))
        return mmap.mmap(file.fileno(), 0)


class Marks(ctypes.Structure):
    """Records before `passed` are searched. Those before `kept` have outcomes in the store too."""

    _fields_ = [(name, ctypes.c_int64) for name in ("kept", "passed", "is_ending", "is_finished")]

    @classmethod
    def in_folder(cls, search: Path) -> Self:
        return cls.from_buffer(_mapped(search / "marks", ctypes.sizeof(cls)))


class CallsInFlight:
    """A row for each, with its number plus one, or 0 if the row is free."""

    def __init__(self, search: Path, most: int) -> None:
        self._rows = memoryview(_mapped(search / "calls", most * _SPAN.size)).cast("q")
        self._free, self._taken = [*range(0, 2 * most, 2)], dict[Span, int]()

    def add(self, span: Span) -> None:
        row = self._taken[span] = self._free.pop()
        self._rows[row + 1], self._rows[row] = span[1], span[0] + 1

    def discard(self, span: Span) -> None:
        if (row := self._taken.pop(span, None)) is not None:
            self._rows[row] = 0
            self._free.append(row)


def _take_calls_in_flight(search: Path) -> list[Span]:
    (path := search / "calls").touch()
    rows = path.read_bytes()
    path.unlink()
    return [(number - 1, size) for number, size in _SPAN.iter_unpack(rows) if number]


def search_goes_on(searches: Path, exit_code: int | None) -> bool:
    """Whether a task that has failed is to start again, in a new process. The agent asks."""
    for search in searches.glob("*"):
        marks, calls = Marks.in_folder(search), _take_calls_in_flight(search)
        if marks.is_ending:
            marks.is_ending = False
            return True
        if calls and exit_code is not None:
            with open(search / "deaths", "a") as deaths:
                print(json.dumps([calls, _describe(exit_code)]), file=deaths)
            return True
    return False


def deaths_in(search: Path) -> list[tuple[list[Span], str]]:
    """The calls that were in flight when each process died, and how it died."""
    (path := search / "deaths").touch()
    deaths = map(json.loads, path.read_text().splitlines())
    return [([*map(tuple, calls)], how) for calls, how in deaths]


def _describe(code: int) -> str:
    if code < 0:
        return f"the process was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"the process exited with status {code}"
