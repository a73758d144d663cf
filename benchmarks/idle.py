"""How long a run's workers had no task, from the timeline in its status or from its processes."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import Look
from mapreduce_operator.api.history import History, Span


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
