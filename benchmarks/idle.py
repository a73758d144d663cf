"""How long a run's workers had no task, from the timeline in its status or from its processes."""

import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mapreduce_operator.api.history import History, Span

_PAUSE = 0.05


class Look(NamedTuple):
    time: float
    busy_seconds: dict[int, float]
    """By worker: how long its slots have so far run, or waited only for a core."""


def _numbers(pid: int, file: str) -> list[int]:
    with suppress(OSError):
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/{file}").read_text().split()))
    return []


def _below(pid: int, levels: int) -> list[int]:
    if not levels:
        return [pid]
    return [each for child in _numbers(pid, "children") for each in _below(child, levels - 1)]


@contextmanager
def watching_workers() -> Iterator[list[Look]]:
    """Below this process are `mapreduce run`, its fork server, workers, slot parents and slots."""
    looks: list[Look] = []
    ended = threading.Event()

    def busy(worker: int) -> float:
        return sum(sum(_numbers(slot, "schedstat")[:2]) for slot in _below(worker, 2)) / 1e9

    def watch() -> None:
        while not ended.wait(_PAUSE):
            looks.append(Look(time.time(), {pid: busy(pid) for pid in _below(os.getpid(), 3)}))

    threading.Thread(target=watch).start()
    try:
        yield looks
    finally:
        ended.set()


def idle_share(spans: Sequence[Span], workers: int) -> float:
    """For the least busy worker, from the first map task's start to the last task's end."""
    start, end = min(span.start for span in spans), max(span.end for span in spans)
    busy: dict[str, int] = defaultdict(int)
    busy_until: dict[str, int] = defaultdict(int)
    for span in sorted(spans, key=lambda span: span.start):
        busy[span.worker] += max(0, span.end - max(span.start, busy_until[span.worker]))
        busy_until[span.worker] = max(span.end, busy_until[span.worker])
    return 1 - min(busy.values()) / (end - start) if len(busy) >= workers else 1


def seen_idle_share(looks: Sequence[Look], start: float, end: float) -> float:
    """For the least busy worker, between two Unix times. Waiting for the disk counts as idle."""
    within = [look for look in looks if start <= look.time <= end and look.busy_seconds]
    if len(within) < 2:
        return 0
    first, last = within[0], within[-1]
    busy = min(total - first.busy_seconds.get(pid, 0) for pid, total in last.busy_seconds.items())
    return 1 - busy / (last.time - first.time)


def idle_share_of_run(home: Path, workers: int, looks: Sequence[Look] | None = None) -> float:
    """0 if the timeline is not whole. `home` is the MAPREDUCE_HOME of one run.

    The timeline has only map and reduce tasks. With `looks` at the processes, the share is of the
    stages from their planning to the end of the commit.
    """
    for resource in home.glob("runs/*/job.json"):
        history = History.unpack(json.loads(resource.read_text())["status"].get("history", ""))
        if looks and history.stages:
            start, end = history.stages[0].start, history.stages[-1].end
            return seen_idle_share(looks, *(history.origin + at / 1000 for at in (start, end)))
        if history.spans and not history.spans_dropped:
            return idle_share(history.spans, workers)
    return 0
