"""A job with no data, which notices everything that would have made real output wrong."""

from collections import Counter

from mapreduce.protocol.work import (
    Abandon,
    Cause,
    Counts,
    Failure,
    Map,
    Plan,
    PlanJob,
    PlanStage,
    Reduce,
    ReplicaSet,
    Seal,
    StageOutline,
    Success,
)
from mapreduce.spec import JobSpec
from mapreduce_operator.master.checkpoint import Checkpoint


class ModelJob:
    def __init__(self, world):
        self.world, random = world, world.random
        self.deterministic = random.random() < 0.5
        self.doomed = random.random() < 0.05
        self.stages, steps = [], []
        for step in range(random.choice([1, 1, 2])):
            maps, reduces = random.choice([0, 1, 3, 8, 16]), random.choice([0, 1, 3, 6])
            rounds = random.choice([1, 1, 1, 2])
            steps.append({"repeat": {"max": rounds}})
            self.stages += [(step, n, maps, reduces) for n in range(rounds)]
        self.doomed &= self.stages[-1][2] > 0
        self.spec = JobSpec.model_validate(
            {
                "inputs": [{"path": "node:///in", "copies": 2}],
                "output": {"path": "out"},
                "steps": steps,
                "workers": {"count": random.randint(3, 5)},
                "faults": {
                    "workerTimeout": f"{world.worker_timeout}s",
                    "backupTasks": random.random() < 0.7,
                },
            }
        )
        self.on_replicas = random.random() < 0.4
        self.receipts, self.sealed = {}, {}
        self.runs, self.user_failures = Counter(), Counter()
        self.next_outcome = None
        self.committed = False

    def duration(self, assignment):
        stored = Checkpoint.unpack(self.world.status.checkpoint).course
        if isinstance(assignment.work, Seal):
            decided = stored.stage > assignment.attempt.stage or stored.activity != "running"
            assert decided, "sealing began before the decision was stored"
        if isinstance(assignment.work, Map | Reduce):
            self.runs[assignment.attempt.task_name] += 1
            return self.world.random.uniform(0.1, 1.5)
        return 0.1

    def outcome(self, worker, task):
        attempt, work = task.assignment.attempt, task.assignment.work
        if failure := self._failure(attempt, work):
            return failure
        if isinstance(work, PlanJob):
            return Success(plan=Plan(b"job"))
        if isinstance(work, Abandon):
            return Success()
        step, round_, maps, reduces = self.stages[attempt.stage]
        if isinstance(work, PlanStage):
            assert (work.step, work.round) == (step, round_)
            return Success(plan=Plan(b"stage", self._outline(maps, reduces)))
        if isinstance(work, Seal):
            self._seal(attempt.stage, work, reduces or maps)
            return Success()
        digest = self._digest(attempt, task, reduces)
        if isinstance(work, Reduce) or not reduces:
            assert worker.node in self.world.writer_nodes
            self.receipts[attempt.stage, work.index, worker.name, digest] = task.fetched
        counts = Counts(input_records=1) if isinstance(work, Map) else Counts(output_records=1)
        return Success(counts, {attempt.task_name: 1}, digest)

    def check(self, status):
        if self.doomed:
            assert status.phase == "Failed" and "always" in status.message, status.message
            assert not self.committed
            return
        assert status.phase == "Succeeded", status.message
        assert self.committed and len(self.sealed) == len(self.stages)
        expected = {
            f"s{stage}-{kind}-{index:05d}": 1
            for stage, (_, _, maps, reduces) in enumerate(self.stages)
            for kind, total in (("map", maps), ("reduce", reduces))
            for index in range(total)
        }
        assert status.counters == expected, "a task was not counted exactly once"
        assert status.statistics.input_records == sum(stage[2] for stage in self.stages)
        assert status.statistics.output_records == sum(stage[3] for stage in self.stages)

    def _failure(self, attempt, work):
        if self.doomed and work == Map(0) and attempt.stage == len(self.stages) - 1:
            return Failure(Cause.EXCEPTION, "this task always raises")
        cause, self.next_outcome = self.next_outcome, None
        if cause is None or self.user_failures[attempt.task_name] >= 3:
            return None
        if self.doomed and cause is not Cause.INFRASTRUCTURE:
            return None
        self.user_failures[attempt.task_name] += 1
        return Failure(cause, "it failed this time")

    def _outline(self, maps, reduces):
        nodes = self.world.nodes
        sets = [ReplicaSet((a, b), True) for a, b in zip(nodes, nodes[1:] + nodes[:1], strict=True)]
        sets = sets if self.on_replicas else [ReplicaSet()]
        return StageOutline(reduces, [100] * maps, [n % len(sets) for n in range(maps)], sets)

    def _digest(self, attempt, task, reduces):
        if attempt.kind == "reduce":
            return sum(task.fetched.values()) % 2**64
        if not reduces:
            return 0
        return attempt.index + 1 if self.deterministic else self.world.random.getrandbits(64)

    def _seal(self, stage, work, tasks):
        assert len(work.winners) == tasks
        assert self.sealed.setdefault(stage, work) == work, "a task has two winners"
        keys = [(stage, n, winner, work.input_digest) for n, winner in enumerate(work.winners)]
        assert all(key in self.receipts for key in keys), "a winner left no such output"
        versions = [self.receipts[key] for key in keys]
        assert all(read == versions[0] for read in versions), "reducers read different map output"
        assert work.last == (stage == len(self.stages) - 1)
        self.committed |= work.last
