"""As much of a log's end as a browser shows quickly."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

MOST_LINES = 1000
LONGEST_LINE = 1000


@dataclass(frozen=True)
class LogTail:
    text: str = ""
    left_out: int = 0
    """How many lines came before."""

    @classmethod
    def of(cls, lines: Iterable[str]) -> "LogTail":
        last = deque(enumerate(lines), MOST_LINES)
        text = "".join(f"{_clipped(line)}\n" for _, line in last)
        return cls(text, last[0][0] if last else 0)


def _clipped(line: str) -> str:
    return line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]} […]"
