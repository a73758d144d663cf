"""A job with no data, which notices everything that would have made real output wrong."""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

from msgspec import msgpack

from mapreduce.protocol.work import (
    Abandon,
    Cause,
    Counts,
    Failure,
    Map,
    Plan,
    PlanJob,
    PlanRanges,
    PlanStage,
    Reduce,
    ReplicaSet,
    Seal,
    StageOutline,
    StaleStep,
    Success,
)
from mapreduce.spec import JobSpec
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.worker_kinds import kind_of, settings_of
from tests.simulation.output import ModelOutput

STEP_WORKERS = [None, None, None, {"count": 4}, {"slots": 2}, {"slots": 3, "count": 3}]


@dataclass
class ModelStep:
    maps: int
    reduces: int
    rounds: int
    repeat: dict
    """With `while`, its `max` may be too low for `rounds`."""
    edits: list = field(default_factory=list)
    """The retries before which its code was changed."""

    def version(self, retry):
        return sum(edit <= retry for edit in self.edits)


def random_step(random):
    maps, reduces = random.choice([0, 1, 3, 8, 16]), random.choice([0, 1, 3, 6])
    rounds = random.choice([1, 1, 1, 2])
    if 0 < maps < 8 and random.random() < 0.5:
        return ModelStep(maps, reduces, rounds + 1, {"max": random.randint(1, 3), "while": "moved"})
    return ModelStep(maps, reduces, rounds, {"max": rounds})


class ModelJob:
    def __init__(self, cluster):
        self.cluster, random = cluster, cluster.random
        self.deterministic = random.random() < 0.5
        self.steps = [random_step(random) for _ in range(random.choice([1, 1, 2]))]
        if len(self.steps) == 2 and Random(f"loop {self.steps}").random() < 0.5:
            # A round of two steps. They share one `repeat`, which the last one shows.
            self.steps[1].repeat["after"] = "step-1"
            self.steps.append(replace(self.steps[1], reduces=self.steps[0].reduces, edits=[]))
        self.always_raises = random.random() < 0.05 and self.steps[-1].maps > 0
        """A task of the last stage raises until a retry mends it."""
        self.step_workers = Random(str(self.steps)).choices(STEP_WORKERS, k=len(self.steps))
        self.maps_first = Random(f"ranges {self.steps}").random() < 0.4
        self.spec = JobSpec.model_validate(
            {
                "inputs": [{"path": "node:///in", "copies": 2}],
                "output": {"path": "out"},
                "steps": self.described_steps,
                "workers": {"count": random.randint(3, 5)},
                "faults": {
                    "workerTimeout": f"{cluster.worker_timeout}s",
                    "backupTasks": random.random() < 0.7,
                },
            }
        )
        self.on_replicas = random.random() < 0.4
        self.output = ModelOutput(can_roll_back=random.random() < 0.5)
        self.commit_failures = [Cause.FATAL] if random.random() < 0.2 else []
        self.rounds, self.versions, self.receipts, self.seals = {}, {}, {}, {}
        self.runs, self.user_failures = Counter(), Counter()
        self.first_plans = set()
        self.next_outcome = None
        self.commit_unchecked = False
        """The job failed without finding its `_SUCCESS`. A retry's clean-up has to find it."""

    def round_steps(self, number):
        return [n for n, step in enumerate(self.steps) if step.repeat is self.steps[number].repeat]

    @property
    def stages(self):
        """The step and round of each stage, in order."""
        rounds = [(n, round_) for n, step in enumerate(self.steps) for round_ in range(step.rounds)]
        return sorted(rounds, key=lambda when: (self.round_steps(when[0]), when[1]))

    @property
    def described_steps(self):
        return [
            {
                "repeat": self.steps[n].repeat if n == self.round_steps(n)[-1] else None,
                "workers": own,
            }
            for n, own in enumerate(self.step_workers)
        ]

    def check_kind(self, worker, assignment):
        work, stage = assignment.work, assignment.attempt.stage
        if isinstance(work, PlanJob):
            assert kind_of(worker.name) == 0, "a step's worker planned the job"
        elif not isinstance(work, Abandon):
            step = work.step if isinstance(work, PlanStage) else self.rounds[stage][0]
            slots = settings_of(self.spec, kind_of(worker.name)).slots
            assert slots == (self.step_workers[step] or {}).get("slots"), "another kind ran it"

    def is_first_pass(self, worker, assignment):
        """As the plan that the worker holds has it."""
        return isinstance(assignment.work, Map) and worker.job_update.stage_plan in self.first_plans

    def duration(self, assignment, is_first_pass):
        attempt, work = assignment.attempt, assignment.work
        stored = Checkpoint.unpack(self.cluster.status.checkpoint).progress
        # Or a retry could give the number to another step, and accept this one's plan for it.
        assert attempt.stage <= stored.stage, "a stage began before its number was stored"
        if (stored.stage, stored.state) == (attempt.stage, "running"):
            assert not isinstance(work, Seal), "sealing began before the decision was stored"
        if isinstance(work, Map | Reduce):
            self.runs[attempt.task_name, is_first_pass] += 1
            return self.cluster.random.uniform(0.1, 1.5)
        return self.cluster.random.uniform(0.1, 3) if isinstance(work, Seal) and work.last else 0.1

    def slices_key(self, task):
        """All that makes a costly task's outcomes, or None for a task that is not divided."""
        attempt, work = task.assignment.attempt, task.assignment.work
        if not (self.cluster.costly.calls_per_task and isinstance(work, Map | Reduce)):
            return None
        made_by = self.rounds[attempt.stage], self.versions[attempt.stage]
        return (*made_by, work, sum(task.fetched.values())) if work.index < 2 else None

    def note_stored(self, status, plans):
        progress = Checkpoint.unpack(status.checkpoint).progress
        if progress.stage_plan:
            plan = msgpack.decode(plans[progress.stage_plan], type=Plan)
            when = tuple(json.loads(plan.body))
            if plan.outline.map_pass == 1:
                self.first_plans.add(progress.stage_plan)
            assert when == (progress.step, progress.round), "a stage has another's plan"
            assert self.rounds.setdefault(progress.stage, when) == when
            self.versions[progress.stage] = self.steps[progress.step].version(progress.retry)

    def progress(self, task):
        """A commit publishes `_SUCCESS` halfway, well before its worker can say so."""
        stage, work, output = task.assignment.attempt.stage, task.assignment.work, self.output
        if isinstance(work, Seal) and work.last and stage > output.undone_up_to:
            self._check_seal(stage, work)
            assert self.rounds[stage] == self.stages[-1], "an earlier stage was committed"
            output.committing = True
            if self.commit_failures and self.cluster.random.random() < 0.3:
                task.needs = 0
            else:
                output.committed |= task.spent >= task.needs / 2

    def result(self, worker, task):
        attempt, work = task.assignment.attempt, task.assignment.work
        if failure := self._failure(attempt, work):
            return failure
        if isinstance(work, PlanJob):
            self.output.claimed_by_retry = max(self.output.claimed_by_retry, task.retry)
            return Success(plan=Plan(b"job"), stale=self._drop_stale_steps(work, task.retry))
        if isinstance(work, Abandon):
            self.output.clean_up(attempt.stage, task.retry, work.keep_sealed)
            return Success(committed=self.output.committed)
        if isinstance(work, PlanStage):
            return self._plan_stage(work)
        if isinstance(work, PlanRanges):
            maps = self.steps[self.rounds[attempt.stage][0]].maps
            assert work.intermediate_bytes == maps, "the ranges came before the first pass's end"
            return Success(plan=Plan(json.dumps(self.rounds[attempt.stage]).encode()))
        if isinstance(work, Seal):
            return self._seal(attempt.stage, work)
        number, round_ = self.rounds[attempt.stage]
        step, version = self.steps[number], self.versions[attempt.stage]
        counters = {f"{number}.{round_} v{version} {attempt.kind} {work.index}": 1}
        digest = self._digest(attempt, task, step.reduces)
        if isinstance(work, Reduce) or not step.reduces:
            assert worker.node in self.cluster.writer_nodes
            self.receipts[attempt.stage, work.index, worker.name, digest] = task.fetched
        # After `atMax: stop`, the last round still moves.
        moves = round_ + 1 < step.rounds or "atMax" in step.repeat
        if moves and work == Map(0) and number == self.round_steps(number)[0]:
            counters["moved"] = 1
        if isinstance(work, Reduce):
            assert 0 not in task.fetched.values(), "a reducer read output that had not been cut"
            return Success(Counts(output_records=1), counters, digest)
        counts = Counts(input_records=1, intermediate_bytes=1)
        if task.is_first_pass:
            return Success(counts, counters, is_first_pass=True)
        is_second_pass = self.maps_first and step.reduces > 1
        return Success(digest=digest) if is_second_pass else Success(counts, counters, digest)

    def check_phase(self, status):
        if status.phase != "Running" and not self.commit_unchecked:
            agrees = self.output.committed == (status.phase == "Succeeded")
            assert agrees, f"_SUCCESS disagrees with the phase {status.phase}: {status.message}"

    def mend(self, status):
        """Check that the job had cause to fail, and return what a retry changes in its spec."""
        (reason,) = (each.reason for each in status.conditions if each.type == "Failed")
        if reason == "DeadlineExceeded":
            ran = (status.completion_time - status.start_time).total_seconds()
            assert ran >= self.cluster.shortest_deadline - 1
        elif reason == "NotSettled":
            step = self.steps[number := Checkpoint.unpack(status.checkpoint).progress.step]
            assert step.repeat["max"] < step.rounds
            if self.cluster.random.random() < 0.5:
                step.repeat["max"] += 1
            else:
                step.repeat["atMax"] = "stop"
                for each in self.round_steps(number):
                    self.steps[each].rounds = step.repeat["max"]
        elif self.commit_unchecked:
            assert status.message.startswith("it failed this time"), status.message
        elif self.always_raises and "always" in status.message:
            self.always_raises = False
        else:
            assert (reason, status.message) == ("Error", "it failed this time"), status.message
        if self.cluster.random.random() < 0.5:
            self.cluster.random.choice(self.steps).edits.append(self.spec.retry + 1)
        return {"steps": self.described_steps}

    def check_result(self, status):
        assert not self.always_raises
        if self.commit_unchecked and self.spec.retry:
            return  # The retry dropped the counters of the stage that turns out to be committed.
        assert all(step.repeat["max"] >= step.rounds for step in self.steps), "it had not settled"
        expected = {
            f"{number}.{round_} v{len(self.steps[number].edits)} {kind} {index}": 1
            for number, round_ in self.stages
            for kind in ("map", "reduce")
            for index in range(getattr(self.steps[number], f"{kind}s"))
        }
        counted = {name: count for name, count in status.counters.items() if name != "moved"}
        assert counted == expected, "a task was not counted exactly once"
        assert status.statistics.input_records == sum(s.maps * s.rounds for s in self.steps)
        assert status.statistics.output_records == self.steps[-1].reduces
        for step, described in zip(status.steps, self.steps, strict=True):
            read = sum(entry.statistics.input_records for entry in step.rounds)
            assert read == described.maps * described.rounds, "a round lost its row"

    def _failure(self, attempt, work):
        if (
            self.always_raises
            and work == Map(0)
            and self.rounds[attempt.stage][0] == len(self.steps) - 1
        ):
            return Failure(Cause.EXCEPTION, "this task always raises")
        if isinstance(work, Seal) and work.last and self.commit_failures:
            return Failure(self.commit_failures.pop(), "it failed this time")
        if self.commit_unchecked and isinstance(work, PlanJob):
            return Failure(Cause.FATAL, "it failed this time")
        if (
            isinstance(work, Abandon)
            and self.output.committed
            and self.cluster.random.random() < 0.5
        ):
            self.commit_unchecked = True
            return Failure(Cause.FATAL, "it failed this time")
        cause, self.next_outcome = self.next_outcome, None
        if cause is None or self.user_failures[attempt.task_name] >= 3:
            return None
        if self.always_raises and cause is not Cause.INFRASTRUCTURE:
            return None
        if cause is Cause.FATAL and isinstance(work, Abandon):
            return None  # Then nobody could know what the output holds.
        self.user_failures[attempt.task_name] += 1
        return Failure(cause, "it failed this time")

    def _drop_stale_steps(self, work, retry):
        """A step's output may be gone only because an edit made an earlier retry drop it."""
        stale, edited = None, False
        for number, rounds in enumerate(work.finished_rounds):
            step, stage = self.steps[number], self.output.sealed.get((number, rounds - 1))
            edited |= any(self.steps[each].edits for each in self.round_steps(number))
            if edited and self.versions.get(stage) != step.version(retry):
                stale = StaleStep(self.round_steps(number)[0], "its code changed")
                break
        kept = work.finished_rounds[: stale.step if stale else None]
        self.output.drop(work.stage, dict(enumerate(kept)))
        return stale

    def _plan_stage(self, work):
        when = work.step, work.round
        assert when in self.stages, "a stage too many"
        if set(self.stages[: self.stages.index(when)]) - self.output.sealed.keys():
            return Failure(Cause.FATAL, "an earlier stage's output is gone")
        step, nodes = self.steps[work.step], self.cluster.nodes
        sets = [ReplicaSet((a, b), True) for a, b in zip(nodes, nodes[1:] + nodes[:1], strict=True)]
        sets = sets if self.on_replicas else [ReplicaSet()]
        replicas = [n % len(sets) for n in range(step.maps)]
        first = int(self.maps_first and step.reduces > 1)
        outline = StageOutline(step.reduces, [100] * step.maps, replicas, sets, map_pass=first)
        return Success(plan=Plan(json.dumps(when).encode(), outline))

    def _digest(self, attempt, task, reduces):
        if attempt.kind == "reduce":
            return sum(task.fetched.values()) % 2**64
        if not reduces:
            return 0
        return attempt.index + 1 if self.deterministic else self.cluster.random.getrandbits(64)

    def _seal(self, stage, work):
        if stage <= self.output.undone_up_to and not self.output.committed:
            return Failure(Cause.FATAL, "the job no longer holds its output folder")
        self._check_seal(stage, work)
        self.output.sealed[self.rounds[stage]] = stage
        self.output.committed |= work.last
        return Success()

    def _check_seal(self, stage, work):
        step = self.steps[self.rounds[stage][0]]
        assert len(work.winners) == (step.reduces or step.maps)
        assert self.seals.setdefault(stage, work) == work, "a task has two winners"
        keys = [(stage, n, winner, work.input_digest) for n, winner in enumerate(work.winners)]
        assert all(key in self.receipts for key in keys), "a winner left no such output"
        versions = [self.receipts[key] for key in keys]
        assert all(read == versions[0] for read in versions), "reducers read different map output"
