"""How long a run's workers had no task, from the timeline in its status."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mapreduce_operator.api.history import History, Span


def idle_share(spans: Sequence[Span], workers: int) -> float:
    """For the least busy worker, from the start of planning to the end of the commit."""
    start, end = min(span.start for span in spans), max(span.end for span in spans)
    busy: dict[str, int] = defaultdict(int)
    busy_until: dict[str, int] = defaultdict(int)
    for span in sorted(spans, key=lambda span: span.start):
        busy[span.worker] += max(0, span.end - max(span.start, busy_until[span.worker]))
        busy_until[span.worker] = max(span.end, busy_until[span.worker])
    return 1 - min(busy.values()) / (end - start) if len(busy) >= workers else 1


def idle_share_of_run(home: Path, workers: int) -> float:
    """0 if the timeline is not whole. `home` is the MAPREDUCE_HOME of one run."""
    for resource in home.glob("runs/*/job.json"):
        history = History.unpack(json.loads(resource.read_text())["status"].get("history", ""))
        if history.spans and not history.spans_dropped:
            return idle_share(history.spans, workers)
    return 0
