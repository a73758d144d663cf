"""What a crash search's process leaves for the agent, in memory that outlives it.

It is the paper's last gasp, but written before each call, so it holds however the process dies.
"""

import ctypes
import json
import mmap
import signal
from pathlib import Path
from typing import Self

IDLE, ALONE, OVERLAPPING, ENDING = range(4)
_FIELDS = "state", "number", "size", "kept", "passed", "begun", "alone_until", "is_finished"


class Marks(ctypes.Structure):
    """`number` and `size` are of the call that is `ALONE`. The others are numbers of records.

    All before `passed` are searched, and those before `kept` have their outcomes in the store too.
    None from `begun` on has been called. Those before `alone_until` are called one at a time.
    """

    _fields_ = [(name, ctypes.c_int64) for name in _FIELDS]

    @classmethod
    def in_folder(cls, search: Path) -> Self:
        search.mkdir(parents=True, exist_ok=True)
        with open(search / "marks", "a+b", buffering=0) as file:
            file.write(bytes(ctypes.sizeof(cls) - file.tell()))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))


def search_goes_on(searches: Path, exit_code: int | None) -> bool:
    """Whether a task that has failed is to start again, in a new process. The agent asks."""
    for search in searches.glob("*"):
        marks = Marks.in_folder(search)
        state, marks.state = marks.state, IDLE
        if state == ENDING:
            return True
        if state == IDLE or exit_code is None:
            continue
        if state == OVERLAPPING:
            marks.alone_until = marks.begun
        else:
            with open(search / "deaths", "a") as deaths:
                print(json.dumps([marks.number, marks.size, _describe(exit_code)]), file=deaths)
        return True
    return False


def deaths_in(search: Path) -> list[tuple[int, int, str]]:
    """The number and size of each call that was alone when its process died, and how it died."""
    (path := search / "deaths").touch()
    return list(map(json.loads, path.read_text().splitlines()))


def _describe(code: int) -> str:
    if code < 0:
        return f"the process was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"the process exited with status {code}"
