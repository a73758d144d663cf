"""The newest lines of all workers, as many as a browser shows quickly."""

import heapq
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from operator import attrgetter

from mapreduce_operator.client.job_source import FoundJob, JobSource, LogFilter, LogLine

MOST_LINES = 1000
LONGEST_LINE = 1000
_UNKNOWN = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class ShownLine:
    time: datetime
    worker: str
    text: str

    @property
    def clock(self) -> str:
        return "" if self.time == _UNKNOWN else self.time.astimezone().strftime("%H:%M:%S")

    @property
    def key(self) -> int:
        """By which the browser knows the line again, once those above it have gone."""
        return zlib.crc32(f"{self.time}{self.worker}{self.text}".encode())


@dataclass(frozen=True)
class LogTail:
    lines: list[ShownLine] = field(default_factory=list)
    has_earlier: bool = False

    @classmethod
    def read(cls, source: JobSource, job: FoundJob, wanted: LogFilter) -> "LogTail":
        ends = source.log_ends(job, wanted, MOST_LINES + 1)
        merged = heapq.merge(*map(_shown, ends, ends.values()), key=attrgetter("time"))
        return cls(list(deque(merged, MOST_LINES)), sum(map(len, ends.values())) > MOST_LINES)


def _shown(worker: str, lines: list[LogLine]) -> Iterator[ShownLine]:
    """A line that has no time, such as a worker's own traceback, stays with the one before it."""
    time = _UNKNOWN
    for line in lines:
        time = datetime.fromisoformat(line.time) if line.time else time
        more = " […]" if len(line.text) > LONGEST_LINE else ""
        yield ShownLine(time, worker, line.text[:LONGEST_LINE] + more)
