"""Where a stage's time went, its heaviest keys, and a few of its skipped records."""

from collections import Counter
from operator import add

from msgspec import Struct, field
from msgspec.structs import astuple

from mapreduce.protocol.measures import (
    MAX_HEAVY_KEYS,
    MAX_HOT_LINES,
    RECORD_BYTES,
    Activities,
    KeyLoad,
    LineTime,
    label,
)
from mapreduce.protocol.work import Success
from mapreduce_operator.api.status import TimeSpent

MAX_SKIPPED_SHOWN = 3


class StageMeasures(Struct, omit_defaults=True):
    seconds: float = 0.0
    busy_seconds: float = 0.0
    """The part of `seconds` in which a map or reduce task had an attempt."""
    maps_done_at: float | None = None
    reducing_from: float | None = None
    """These two are moments in `seconds`. Between them, reduce tasks only fetched."""
    in_tasks: Activities = field(default_factory=Activities)
    """Added up over the finished tasks."""
    heavy_keys: list[KeyLoad] = []
    skipped: list[tuple[str, str, str]] = []
    """The task, the place and the error."""
    peak_memory: int = 0
    requested_memory: int = 0

    def add(self, success: Success) -> None:
        if (measures := success.measures) is None:
            return
        self.peak_memory = max(self.peak_memory, measures.peak_memory)
        seconds = astuple(measures.seconds)
        self.in_tasks = Activities(*map(add, astuple(self.in_tasks), seconds))
        if self.maps_done_at is not None:
            began = self.seconds - sum(seconds)
            self.reducing_from = min(began, self.reducing_from or began)
        # A reduce task that runs again names the same keys.
        keys = dict.fromkeys([*self.heavy_keys, *measures.heavy_keys])
        by_weight = sorted(keys, key=lambda key: -key.bytes - RECORD_BYTES * key.records)
        self.heavy_keys = by_weight[:MAX_HEAVY_KEYS]
        if success.last_skipped and len(self.skipped) < MAX_SKIPPED_SHOWN:
            error, _, place = success.last_skipped.rpartition("\nat ")
            self.skipped.append((measures.task, label(place), label(error)))

    def time_spent(self, *, is_finished: bool) -> TimeSpent:
        """Tasks run side by side, so their seconds give only the proportions."""
        total = sum(astuple(self.in_tasks))
        if not (total or is_finished):
            return TimeSpent()
        fetching = 0.0
        if self.maps_done_at is not None and self.reducing_from is not None:
            fetching = min(self.busy_seconds, max(0.0, self.reducing_from - self.maps_done_at))
        working = self.busy_seconds - fetching
        working = min(working, total) if is_finished else working
        reading, function, shuffle, writing, waiting = (
            seconds * working / (total or 1) for seconds in astuple(self.in_tasks)
        )
        return TimeSpent(
            reading=round(reading, 3),
            function=round(function, 3),
            shuffle=round(shuffle + fetching, 3),
            writing=round(writing, 3),
            waiting=round(max(0.0, waiting + self.seconds - working - fetching), 3),
        )


def hottest(lines: list[LineTime]) -> list[LineTime]:
    """With each line's times added up."""
    seconds: Counter[tuple[str, str, str]] = Counter()
    for line in lines:
        seconds[line.place, line.function, line.code] += line.seconds  # type: ignore[assignment]
    return [LineTime(*line, total) for line, total in seconds.most_common(MAX_HOT_LINES)]
