"""Which idle slots help which divided attempts.

Help is no attempt: it is never stored, cannot fail, and counts as a free slot. Each worker is sent
its whole list whenever that changes, and a new master simply makes new lists.
"""

import heapq
from collections import Counter
from collections.abc import Callable

from mapreduce.protocol.control import Help, Running
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.workers import Attempt, Worker

SLOW_SECONDS = 3.0
"""A task that has run this long, and has as long to go, would gain from helpers."""


class HelperAssignment:
    def __init__(self, tracker: AttemptTracker, may_help: Callable[[Worker], bool]) -> None:
        self._tracker, self._may_help = tracker, may_help
        self._anyone_helps = False

    def would_help(self, running: Running) -> bool:
        """Whether an attempt that cannot be divided is slow, while a slot is idle."""
        seconds, done = running.seconds, running.fraction
        if seconds < SLOW_SECONDS or seconds * (1 - done) < SLOW_SECONDS * done:
            return False
        table = self._tracker.tables.get(running.attempt.kind)
        if table is not None and table.idle:
            return False
        return any(worker.free_slots > 0 for worker in self._tracker.pool.workers.values())

    def update(self) -> None:
        divided, pool = self._tracker.divided, self._tracker.pool
        if not (divided or self._anyone_helps):
            return
        counts: Counter[Attempt] = Counter()
        lists: dict[Worker, list[Attempt]] = {}
        room: list[Worker] = []
        # A helper stays where it is, since it may have a slice in hand.
        for worker in pool.ready():
            slots = max(0, worker.free_slots) if self._may_help(worker) else 0
            slots = 0 if worker.doublings else slots
            lists[worker] = [each for each in worker.helped or () if each in divided][:slots]
            counts.update(lists[worker])
            room += [worker] * (slots - len(lists[worker]))
        wanting = [(counts[each], order, each) for order, each in enumerate(divided)]
        wanting = sorted(each for each in wanting if each[0] < divided[each[2]])
        while room and wanting:
            count, order, attempt = heapq.heappop(wanting)
            lists[room.pop()].append(attempt)
            if count + 1 < divided[attempt]:
                heapq.heappush(wanting, (count + 1, order, attempt))
        for worker, helped in lists.items():
            if helped != worker.helped:
                worker.helped = helped
                pool.directive_for(worker).help = [
                    Help(each.id, each.worker.name) for each in helped
                ]
        self._anyone_helps = any(lists.values())
