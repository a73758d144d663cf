"""How many slots the work that is left could keep busy for a while."""

from collections import Counter
from operator import attrgetter
from statistics import fmean

from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.task_table import TaskTable


def slots_kept_busy(tracker: AttemptTracker, seconds: float) -> float:
    """For `seconds` each. A task fills one slot at most, or as many as it could lend slices to."""
    helpers = Counter(
        attempt for worker in tracker.pool.workers.values() for attempt in worker.helped or ()
    )
    slots = 0.0
    for table in _current_tables(tracker):
        durations = [spent for spent, _ in table.timings]
        waiting = table.idle - sum(table.for_larger_workers.values())
        for attempts in table.running.values():
            attempt = max(attempts, key=attrgetter("fraction"))
            if attempt.fetching or attempt.worker.doublings:
                waiting += 1
                continue
            spent, done = tracker.clock - attempt.began, attempt.fraction
            wanted = tracker.divided.get(attempt, 0)
            # Before any call has returned, those that wait are taken to be as slow as the first.
            left = spent * ((1 - done) / done * (1 + helpers[attempt]) if done else wanted)
            durations.append(spent + left)
            slots += min(left / seconds, 1 + wanted) if left else min(spent / seconds, 1)
        if durations:
            slots += waiting * min(fmean(durations) / seconds, 1)
    return slots


def _current_tables(tracker: AttemptTracker) -> list[TaskTable]:
    if (stage := tracker.stage) is None:
        return list(tracker.tables.values())
    return [stage.maps if stage.needs_maps and not stage.maps.done else stage.reduces]
