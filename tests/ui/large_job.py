"""A large job's status, written by the real master. Its workers only take time, and some die."""

import random

from mapreduce.protocol.control import Finished, Hello, Report, Running
from mapreduce.protocol.work import (
    Counts,
    Map,
    Plan,
    PlanJob,
    PlanStage,
    Reduce,
    ReplicaSet,
    StageOutline,
    Success,
    Topology,
)
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.master.master import Master
from mapreduce_operator.master.platform_messages import Observation

SPLIT = 64 * 2**20
STEP = 5.0


class LargeJob:
    def __init__(self, maps, partitions, workers):
        self.maps, self.partitions = maps, partitions
        self.random, self.now = random.Random(0), 1_700_000_000.0
        spec = {"inputs": [{"path": "in"}], "output": {"path": "out"}, "steps": [{}]}
        self.job = MapReduceJob.from_manifest(
            {
                "metadata": {"name": "large", "uid": "large"},
                "spec": spec | {"workers": {"count": workers}},
            }
        )
        self.master = Master(self.job.spec, None, {}, self.now)
        self.tasks, self.gone = {f"1-{n}": {} for n in range(workers)}, {}
        self.served = set()
        self._store()
        self._observe()
        for name in self.tasks:
            self.master.join(Hello(name, f"node-{name}", name, 1, True), self.now)

    def run_until(self, condition):
        """Returns the resource."""
        while not condition(self.master.status(self.now)):
            self._step()
        return self.job.model_copy(update={"status": self._store()})

    def kill(self, count):
        for name in self.random.sample(sorted(self.tasks), count):
            del self.tasks[name]
            self.gone[name] = "was evicted"
            self.served -= {attempt for attempt in self.served if attempt[1] == name}
        self._observe()

    def _step(self):
        for name, directive in self.master.take_directives().items():
            tasks = self.tasks.get(name, {})
            tasks |= {start.attempt: (start.work, self.now) for start in directive.start}
            self.served |= {
                (attempt.index, name) for attempt in directive.serve if name in self.tasks
            }
            for attempt in directive.discard:
                tasks.pop(attempt, None)
        for name, tasks in self.tasks.items():
            self.now += STEP / len(self.tasks)
            self.master.report(name, self._report(tasks), self.now)
        self.master.decide(self.now)
        if self.master.must_store:
            self._store()

    def _report(self, tasks):
        running, finished = [], []
        for attempt, (work, began) in list(tasks.items()):
            seconds = self.now - began
            if isinstance(work, Reduce) and len(self.served) < self.maps:
                tasks[attempt] = work, self.now
                fetched = len(self.served) * SPLIT // 4 // self.partitions
                running.append(Running(attempt, fetching=True, fetched_bytes=fetched))
            elif self.random.random() < 0.2:
                running.append(Running(attempt, seconds=seconds, fraction=0.5))
            else:
                finished.append(Finished(attempt, self._success(work), seconds))
                del tasks[attempt]
        return Report(running, finished)

    def _success(self, work):
        if isinstance(work, PlanJob):
            return Success(plan=Plan(b"job"))
        if isinstance(work, PlanStage):
            splits = [SPLIT] * self.maps, [0] * self.maps, [ReplicaSet()]
            return Success(plan=Plan(b"stage", StageOutline(self.partitions, *splits)))
        if isinstance(work, Map):
            where = "local_bytes" if work.index % 10 else "remote_bytes"
            counts = Counts(1000, SPLIT, intermediate_bytes=SPLIT // 4, **{where: SPLIT})
            return Success(counts, {f"counter {work.index % 200}": 1})
        if isinstance(work, Reduce):
            share = self.maps * SPLIT // 4 // self.partitions * (9 if work.index == 7 else 1)
            return Success(Counts(shuffled_bytes=share, output_bytes=share // 2))
        return Success()

    def _observe(self):
        seen = Observation(Topology(), frozenset(self.tasks), gone=dict(self.gone))
        self.master.observe(seen, self.now)

    def _store(self):
        snapshot = self.master.snapshot(self.now)
        self.master.stored(snapshot, self.now)
        return snapshot.status
