"""Which attempts are stragglers: those that a fresh copy would probably overtake.

A fresh copy's time is judged from finished peers, scaled by the size of the input, so a task that
is only large is left alone. A divided attempt has helpers in place of a backup, unless it stalls.
"""

import math
from collections.abc import Callable
from statistics import median

from mapreduce_operator.master.task_table import TaskTable
from mapreduce_operator.master.workers import Attempt

MINIMUM_AGE = 2.0
STALL = 4.0
MARGIN = 1.5


def stragglers(table: TaskTable, size: Callable[[Attempt], int], now: float) -> list[Attempt]:
    """The attempts that deserve a backup, the one that will finish last first."""
    if table.idle or not table.timings:
        return []
    typical_seconds = median(seconds for seconds, _ in table.timings)
    typical_size = max(1.0, median(size for _, size in table.timings))
    late: list[tuple[float, Attempt]] = []
    for attempts in table.running.values():
        if len(attempts) > 1:
            continue
        (attempt,) = attempts
        fresh = typical_seconds * max(1.0, size(attempt) / typical_size)
        remaining = _remaining(attempt, fresh, now)
        if remaining > MARGIN * fresh + 1:
            late.append((remaining, attempt))
    return [attempt for _, attempt in sorted(late, key=lambda each: -each[0])]


def _remaining(attempt: Attempt, fresh: float, now: float) -> float:
    if now - attempt.advanced > max(STALL, MARGIN * fresh):
        return math.inf
    if attempt.worker.asked_for_permits >= attempt.began:
        return 0.0  # A copy would wait for the same `rateLimit`.
    age = now - attempt.began
    if age < MINIMUM_AGE or attempt.fraction == 0 or attempt.is_divided:
        return 0.0
    return (attempt.advanced - attempt.began) * (1 - attempt.fraction) / attempt.fraction
