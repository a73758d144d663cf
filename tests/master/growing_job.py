"""The real master on a platform that starts the workers it asks for, whose tasks only take time."""

import itertools
from collections import Counter

from mapreduce.protocol.control import Report, Running
from mapreduce_operator.master.master import INTERVAL
from mapreduce_operator.master.worker_kinds import worker_name
from tests.master.driven_master import DrivenMaster

POD_START = 4


class GrowingJob(DrivenMaster):
    """Each map task needs so many seconds of one slot. A `divided` one shares them with helpers."""

    def __init__(self, seconds, *, divided=False, room=100, reduces=0, **spec):
        self._seconds, self._divided, self._room = seconds, divided, room
        self._done, self._help, self._numbers = Counter(), {}, itertools.count()
        self.pending, self.pods_made, self.pod_seconds = {}, 0, 0
        super().__init__([], len(seconds), reduces, **{"workers": {}} | spec)
        self.observe(default_max=10)

    def run(self, until=lambda: False):
        """How many seconds it took."""
        began = self.now
        while not (self.master.finished or until()):
            assert self.now < began + 1000, self.status.message
            self._provide()
            self.wait(INTERVAL)
            self._work()
            self.pod_seconds += INTERVAL * (len(self.tasks) + len(self.pending))
        return self.now - began

    def _provide(self):
        demand = self.master.demand()
        while len(self.tasks) + len(self.pending) < demand.count:
            self.pending[worker_name(demand.epoch, next(self._numbers), demand.kind)] = self.now
            self.pods_made += 1
        while len(self.tasks) + len(self.pending) > demand.count and self._without_room():
            self.pending.popitem()
        due = [name for name, made in self.pending.items() if self.now - made >= POD_START]
        unschedulable = frozenset(due) & self._without_room()
        if arrived := [name for name in due if name not in unschedulable]:
            self.pending = {n: made for n, made in self.pending.items() if n not in arrived}
            self.join(*arrived)
        self.observe(
            started=frozenset(self.tasks),
            starting=frozenset(self.pending),
            unschedulable=unschedulable,
        )

    def _without_room(self):
        return frozenset(list(self.pending)[max(0, self._room - len(self.tasks)) :])

    def _work(self):
        helpers = Counter(each.attempt for name in self.tasks for each in self._help.get(name, ()))
        for worker in list(self.tasks):
            for attempt in list(self.tasks.get(worker, ())):
                if attempt.kind == "map":
                    self._done[attempt] += INTERVAL * (1 + helpers[attempt])
                    if self._done[attempt] >= self._seconds[attempt.index]:
                        self.finish(worker)
                elif self.running(worker, "reduce") and not self._maps_are_missing:
                    self.finish(worker, "reduce")

    def _obey(self, worker, directive):
        if directive.help is not None:
            self._help[worker] = directive.help
        super()._obey(worker, directive)

    def _report(self, worker, finished):
        running = [self._running(attempt) for attempt in self.tasks[worker]]
        self.master.report(worker, Report(running, finished), self.now)

    def _running(self, attempt):
        if attempt.kind != "map":
            return Running(attempt, self._maps_are_missing)
        done = min(1, self._done[attempt] / self._seconds[attempt.index])
        helpers = 24 if self._divided else None
        return Running(attempt, False, self.now - self.began[attempt], done, helpers=helpers)
