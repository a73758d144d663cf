"""How many workers the work calls for, when the job states no count.

A pod is worth starting if it would work for at least as long as it takes to start, and worth
keeping until it has been idle for that long. A new master starts from the workers that it finds.
"""

import math
from collections import deque

from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.backlog import slots_kept_busy
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.master.workers import Worker

SHORTEST_START, LONGEST_START = 3.0, 30.0
STEADY_SECONDS = 1.0
"""A task's first moments say little, so a backlog counts only once it has lasted this long."""
FIRST_WORKERS, GROWTH_FACTOR = 10, 4
"""A job grows at once to the first, and then to so many times the workers that have started."""
HAND_OVER_BYTES_PER_SECOND = 25e6


class Growth:
    def __init__(self, tracker: AttemptTracker) -> None:
        self._tracker = tracker
        self._quickest_start, self.start_seconds = LONGEST_START, SHORTEST_START
        """The quickest so far, since the first pods may also have waited for an image."""
        self._starting_since: dict[str, float] = {}
        self._busy_at: dict[str, float] = {}
        self._backlogs: deque[tuple[float, int]] = deque()
        self._for_backlog, self._set_at = 0, 0.0

    def time_starts(self, seen: Observation) -> None:
        now, since = self._tracker.clock, self._starting_since
        for name in since.keys() & self._tracker.pool.workers.keys():
            self._quickest_start = min(self._quickest_start, now - since[name])
            self.start_seconds = max(SHORTEST_START, self._quickest_start)
        coming = (seen.admitted | seen.started) - self._tracker.pool.workers.keys()
        self._starting_since = {name: since.get(name, now) for name in coming}

    def forget_backlog(self) -> None:
        self._backlogs.clear()
        self._for_backlog = 0

    def note_busy(self, workers: list[Worker]) -> None:
        now = self._tracker.clock
        self._busy_at = {
            worker.name: now if self._is_busy(worker) else self._busy_at.get(worker.name, now)
            for worker in workers
        }

    def follow_backlog(self, slots: int, *, is_rate_limited: bool) -> None:
        now = self._tracker.clock
        busy = 0 if is_rate_limited else slots_kept_busy(self._tracker, 2 * self.start_seconds)
        self._backlogs.append((now, math.ceil(int(busy) / slots)))
        if now - self._backlogs[0][0] < STEADY_SECONDS:
            return
        while now - self._backlogs[1][0] >= STEADY_SECONDS:
            self._backlogs.popleft()
        steady = min(count for _, count in self._backlogs)
        if steady >= self._for_backlog or now - self._set_at >= self.start_seconds:
            self._for_backlog, self._set_at = steady, now

    def for_backlog(self, seen: Observation) -> int:
        """When pods find no room, no more wait than have found it. A node autoscaler sees those."""
        most = max(FIRST_WORKERS, GROWTH_FACTOR * len(seen.started))
        if seen.unschedulable:
            most = min(most, 2 * len((seen.started | seen.admitted) - seen.unschedulable))
        return min(self._for_backlog, most)

    def is_idle(self, worker: Worker) -> bool:
        """For longer than it would take to give it back and to start another."""
        stage, now, seconds = self._tracker.stage, self._tracker.clock, self.start_seconds
        if stage is not None and (worker.attempts or worker.map_outputs):
            share = stage.maps.totals.counts.intermediate_bytes / len(self._tracker.pool.workers)
            seconds += share / HAND_OVER_BYTES_PER_SECOND
        return now - self._busy_at.get(worker.name, now) >= seconds and not self._is_busy(worker)

    def _is_busy(self, worker: Worker) -> bool:
        """A reduce task that waits for the last map task does no work."""
        for attempt in worker.attempts.values():
            if not attempt.fetching or (stage := self._tracker.stage) is None or stage.maps.done:
                return True
        return bool(worker.helped)
