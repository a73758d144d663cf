"""The real master, with a clock and workers that a test moves by hand."""

from dataclasses import replace

from mapreduce.protocol.control import Finished, Hello, Report, Running
from mapreduce.protocol.work import (
    Counts,
    Failure,
    Map,
    Plan,
    PlanJob,
    PlanRanges,
    PlanStage,
    Reduce,
    ReplicaSet,
    StageOutline,
    Success,
    Topology,
)
from mapreduce.spec import JobSpec
from mapreduce_operator.master.master import INTERVAL, Master
from mapreduce_operator.master.platform_messages import Observation


class DrivenMaster:
    """A worker's node is the first letter of its name. Each split is the nodes that hold it."""

    def __init__(
        self, workers, /, splits, partitions=0, sizes=None, zones=None, map_pass=0, **spec
    ):
        self.now, self.announcements = 1000.0, []
        fields = {"inputs": [{"path": "in"}], "output": {"path": "out"}, "steps": [{}]}
        self.spec = JobSpec.model_validate(
            fields | {"workers": {"count": len(workers) or 3}} | spec
        )
        splits = [""] * splits if isinstance(splits, int) else splits
        replicas = [ReplicaSet(tuple(nodes), bool(nodes)) for nodes in splits]
        sizes = sizes or [100] * len(splits)
        self._outline = StageOutline(
            partitions, sizes, list(range(len(splits))), replicas, map_pass=map_pass
        )
        self.seen = Observation(Topology(), zones=zones or {})
        self.tasks, self.results, self.began = {}, {}, {}
        self.slots = 1
        self.pace = {}
        """The share of its task that a worker does in a second. Without one, it has stalled."""
        self.dismissed, self.started = set(), []
        self.slow_kinds = set()
        """The kinds of control task that wait for the test to end them."""
        self.master = Master(self.spec, None, {}, self.now)
        self.join(*workers)

    @property
    def status(self):
        return self.master.status(self.now)

    def join(self, *workers):
        self._settle()
        for worker in workers:
            self.tasks.setdefault(worker, {})
            self.master.join(
                Hello(worker, worker[0], worker, self.slots, True, reads_bundles=True), self.now
            )
            self._report(worker, list(self.results.setdefault(worker, {}).values()))
        self.observe(started=frozenset(self.tasks))

    def observe(self, **changes):
        self.seen = replace(self.seen, **changes)
        self.master.observe(self.seen, self.now)
        self._settle()

    def kill(self, worker):
        del self.tasks[worker]
        self.observe(started=frozenset(self.tasks), gone={worker: "ran out of memory"})

    def evict(self, worker):
        del self.tasks[worker]
        gone = {worker: "was evicted"}
        self.observe(started=frozenset(self.tasks), gone=gone, evicted=frozenset(gone))

    def edit(self, **changes):
        self.spec = JobSpec.model_validate(self.spec.to_manifest() | changes)
        self.master.update_spec(self.spec, self.now)
        self._settle()

    def restart(self, seconds_to_store=0):
        stored = self._store()
        self.master = Master(self.spec, stored.status, stored.plans, self.now)
        for _ in range(round(seconds_to_store / INTERVAL)):
            self.now += INTERVAL
            self.master.decide(self.now)
        self.join(*self.tasks)

    def wait(self, seconds, silent=()):
        for _ in range(round(seconds / INTERVAL)):
            self.now += INTERVAL
            for worker in self.tasks.keys() - silent:
                self._report(worker, [])
            self.master.decide(self.now)
            if self.master.demand().leaving:
                self._store()
            self._settle()

    def running(self, worker, kind="map"):
        return [attempt.index for attempt in self.tasks.get(worker, ()) if attempt.kind == kind]

    def finish(self, worker, kind="map", **success):
        digest = 1 if kind == "map" else len(self._outline.split_bytes)
        self.end(worker, kind, Success(**{"counts": Counts(), "digest": digest} | success))

    def fail(self, worker, cause, kind="map"):
        self.end(worker, kind, Failure(cause, "it broke"))

    def run_to_end(self):
        for _ in range(200):
            for worker in list(self.tasks):
                if self.running(worker):
                    self.finish(worker)
                elif self.running(worker, "reduce") and not self._maps_are_missing:
                    self.finish(worker, "reduce")
            self.wait(INTERVAL)
        return self.status

    @property
    def _maps_are_missing(self):
        return not self.master.job.stage.maps.done

    def end(self, worker, kind, result):
        attempt = next(attempt for attempt in self.tasks[worker] if attempt.kind == kind)
        del self.tasks[worker][attempt]
        finished = Finished(attempt, result, self.now - self.began[attempt])
        self.results[worker][attempt] = finished
        self._report(worker, [finished])
        self._settle()

    def _report(self, worker, finished):
        running = []
        for attempt in self.tasks[worker]:
            seconds, pace = self.now - self.began[attempt], self.pace.get(worker, 0)
            fetching = attempt.kind == "reduce" and self._maps_are_missing
            done = min(1, seconds * pace)
            running.append(Running(attempt, fetching, seconds, done, 0 if pace else seconds))
        self.master.report(worker, Report(running, finished), self.now)

    def _store(self):
        snapshot = self.master.snapshot(self.now)
        self.announcements += self.master.take_announcements(snapshot)
        self.master.stored(snapshot, self.now)
        return snapshot

    def _settle(self):
        """Store each decision, and do each control task at once."""
        while True:
            if self.master.must_store:
                self._store()
            if not (outgoing := self.master.take_directives()) and not self.master.must_store:
                return
            for worker, directive in outgoing.items():
                if directive.dismissed:
                    self.dismissed.add(worker)
                    self.tasks.pop(worker, None)
                elif worker in self.tasks:
                    self._obey(worker, directive)

    def _obey(self, worker, directive):
        for attempt in directive.discard:
            self.tasks[worker].pop(attempt, None)
            self.results[worker].pop(attempt, None)
        for start in directive.start:
            self.started.append(start.attempt.task_name)
            if isinstance(start.work, Map | Reduce) or start.attempt.kind in self.slow_kinds:
                self.tasks[worker][start.attempt], self.began[start.attempt] = start, self.now
                continue
            plans = {PlanJob: Plan(b"job"), PlanStage: Plan(b"stage", self._outline)}
            plans[PlanRanges] = Plan(b"ranges")
            self._report(
                worker, [Finished(start.attempt, Success(plan=plans.get(type(start.work))))]
            )
