"""Takes a job from state to state: the work that each one needs, and which one follows it."""

import hashlib
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from mapreduce.protocol.work import (
    Abandon,
    JobIdentity,
    Plan,
    PlanRanges,
    PlanStage,
    Seal,
    Success,
    Work,
)
from mapreduce.spec import JobSpec
from mapreduce_operator.api.status import StepStatus
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.checkpoint import (
    Checkpoint,
    restore_bundles,
    restore_tasks,
    store_bundles,
    store_tasks,
)
from mapreduce_operator.master.counters import Totals, excess
from mapreduce_operator.master.failure_policy import JobFailedError
from mapreduce_operator.master.history_recorder import shorten
from mapreduce_operator.master.job_progress import NOT_SETTLED, JobProgress
from mapreduce_operator.master.job_state import CONTROL_TASKS, JobState
from mapreduce_operator.master.platform_messages import HEAVY_KEY
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.step_status import (
    heavy_key_start,
    heavy_key_warning,
    step_status,
    thin_rounds,
)

# Workers take this long to give up on a master that froze, which is not their silence.
RECONNECT_ALLOWANCE = 5.0
ABANDON_LIMIT = 15.0
MAX_WARNINGS = 8
RUNS_AGAIN = "StepRunsAgain"


def named_plan(plan: Plan) -> tuple[str, bytes]:
    data = msgspec.msgpack.encode(plan)
    return hashlib.sha256(data).hexdigest()[:16], data


class JobSequencer:
    def __init__(self, spec: JobSpec, tracker: AttemptTracker, steps: list[StepStatus]) -> None:
        self.spec, self._tracker, self._pool = spec, tracker, tracker.pool
        self._steps = list(steps) or [StepStatus(name=name) for name in spec.step_names()]
        self.progress = JobProgress(retry=spec.retry)
        self.stage: Stage | None = None
        self.plans: dict[str, bytes] = {}
        self.decisions = 1
        """Counts what must be stored before anything acts on it. The first is the epoch."""
        self.output_owner: tuple[JobIdentity, str] | None = None
        """A job that has claimed the output, and the error to give unless it has ended."""
        self.ended_owner = ""
        self._abandon_by = ABANDON_LIMIT

    def resume(self, checkpoint: Checkpoint, plans: Mapping[str, bytes]) -> None:
        progress = self.progress = checkpoint.progress
        if progress.state is JobState.FAILED and self.spec.retry > progress.retry:
            progress.start_retry(self.spec)
            return
        for name, node in checkpoint.workers.items():
            self._pool.expect(name, node, RECONNECT_ALLOWANCE).leaving = name in checkpoint.leaving
        self.plans = dict(plans)
        if checkpoint.maps is not None and checkpoint.reduces is not None:
            plan = msgspec.msgpack.decode(plans[progress.stage_plan], type=Plan)
            self.stage = self._stage_from(plan)
            restore_tasks(self.stage.maps, checkpoint.maps)
            restore_tasks(self.stage.reduces, checkpoint.reduces)
            self.stage.reduced_digest = checkpoint.reduced_digest
            if checkpoint.bundles:
                restore_bundles(self.stage, checkpoint.bundles)

    def open_tasks(self) -> None:
        self._tracker.clear()
        if kind := CONTROL_TASKS.get(self.progress.state):
            self._tracker.open_control_task(self.progress.stage, kind)
        elif self.stage is not None:
            self._tracker.open_stage(self.stage)

    def checkpoint(self) -> Checkpoint:
        workers = {worker.name: worker.node for worker in self._pool.workers.values()}
        leaving = [worker.name for worker in self._pool.workers.values() if worker.leaving]
        if self.stage is None:
            return Checkpoint(self.progress, workers, leaving=leaving)
        maps, reduces = store_tasks(self.stage.maps), store_tasks(self.stage.reduces)
        digest, bundles = self.stage.reduced_digest, store_bundles(self.stage)
        return Checkpoint(self.progress, workers, maps, reduces, digest, bundles, leaving)

    @property
    def step_name(self) -> str:
        return self._steps[self.progress.step].name

    @property
    def steps(self) -> list[StepStatus]:
        steps = list(self._steps)
        if self.stage is not None:
            at, clock = self.progress.step, self._tracker.clock
            steps[at] = step_status(steps[at], self.spec, self.progress, self.stage, clock)
        return steps

    @property
    def subtotals(self) -> list[Totals]:
        if self.stage is None:
            return [self.progress.sealed, self.progress.unsealed]
        return [self.progress.sealed, self.stage.maps.totals, self.stage.reduces.totals]

    @property
    def is_committing(self) -> bool:
        """`_SUCCESS` may appear at any moment, or be there already, and only a worker can tell.

        So neither a deadline nor a suspension stops the job now.
        """
        if self.progress.state is JobState.SEALING:
            return self._is_last_stage
        return self.progress.state is JobState.UNDOING_COMMIT

    @property
    def _is_last_stage(self) -> bool:
        assert self.stage is not None
        return self.progress.is_last_stage(self.spec, self.stage.totals.counters)

    def control_task(self) -> Work:
        """The work for any state but running a stage or planning the job."""
        progress, stage = self.progress, self.stage
        if progress.state is JobState.PLANNING_STAGE:
            return PlanStage(progress.step, progress.round, progress.previous_counters)
        if progress.cleaning_up:
            unsettled = progress.failure_reason == NOT_SETTLED
            return Abandon(keep_sealed=progress.step > 0 or progress.round > 0 or unsettled)
        assert stage is not None
        if progress.state is JobState.PLANNING_RANGES:
            return PlanRanges(stage.totals.counts.intermediate_bytes)
        winners = [winner for winner in stage.writers.winners if winner is not None]
        totals = stage.totals
        kept = totals.counts, totals.counters if self.spec.cache else {}
        return Seal(winners, stage.reduced_digest, self._is_last_stage, *kept)

    def check(self, success: Success) -> None:
        """Note a task's first result, and refuse one that takes the job past a limit."""
        self.progress.add_measures(success)
        stage = self.stage if self.progress.measures.heavy_keys else None
        if stage and (heavy := heavy_key_warning(self.step_name, self.progress, stage)):
            self.warn(HEAVY_KEY, heavy)
        for message in success.warnings:
            self.warn("TaskWarning", message)
        if problem := excess(self.subtotals, success.counters):
            raise JobFailedError("CounterLimit", problem)
        if success.counts and (skipped := success.counts.skipped_records):
            skipped += sum(each.counts.skipped_records for each in self.subtotals)
            if skipped > (limit := self.spec.faults.max_skipped_records):
                message = f"{skipped} records failed, and faults.maxSkippedRecords is {limit}"
                raise JobFailedError("TooManyBadRecords", f"{message}. One: {success.last_skipped}")

    def warn(self, reason: str, message: str) -> None:
        message, warnings = shorten(message, 500), self.progress.warnings
        if message not in warnings and len(warnings) < MAX_WARNINGS:
            warnings[message] = reason
            self._tracker.recorder.announce(reason, message, warning=True)

    def advance(self) -> None:
        """Take every transition that finished work allows."""
        progress, stage, result = self.progress, self.stage, self._tracker.control_result
        if progress.state is JobState.RUNNING:
            assert stage is not None
            self._check_keys(stage)
            if stage.map_pass == 1 and stage.maps.done:
                self._move_to(JobState.PLANNING_RANGES)
            elif stage.done:
                self._check_stage(stage)
                self._move_to(JobState.SEALING)
        elif result is not None:
            self._finish_control_task(result)
        elif progress.state is JobState.ABANDONING and self._tracker.clock >= self._abandon_by:
            self._move_to(JobState.FAILED)

    def fail(self, reason: str, message: str, *, clean_up: bool = True) -> None:
        progress = self.progress
        if progress.ended:
            return
        if progress.state is JobState.UNDOING_COMMIT:
            progress.failure_message += (
                "\nThe commit could be neither undone nor checked, so it may have taken effect: "
                + shorten(message, 1000)
            )
        if progress.cleaning_up:
            self._move_to(JobState.FAILED)
            return
        progress.failure_reason, progress.failure_message = reason, shorten(message, 8000)
        self.output_owner, self._abandon_by = None, self._tracker.clock + ABANDON_LIMIT
        if self.is_committing:
            self._move_to(JobState.UNDOING_COMMIT)
            return
        self._move_to(JobState.ABANDONING)
        if not (clean_up and (progress.job_plan or self._pool.workers)):
            self._move_to(JobState.FAILED)

    def _check_keys(self, stage: Stage) -> None:
        if self.spec.steps and self.spec.steps[self.progress.step].disjoint_keys:
            return
        if mismatch := stage.unmatched_keys():
            raise JobFailedError(
                "KeysNeverMeet",
                f"in {self.step_name}, {mismatch}. To join them, give them one type, "
                "as with int(key). A manifest can keep them apart, with disjointKeys: true",
            )

    def _check_stage(self, stage: Stage) -> None:
        """Refuse a finished stage whose result cannot be what was meant."""
        step = self.step_name
        if everything := stage.skipped_everything():
            example = f". One: {stage.last_skipped}" if stage.last_skipped else ""
            raise JobFailedError("AllRecordsSkipped", f"{step} skipped {everything}{example}")
        repeat = self.progress.repeat_of(self.spec)
        counted = self.progress.round_counters(self.spec, stage.totals.counters)
        if repeat and stage.counter_is_unknown and repeat.while_ not in counted:
            raise JobFailedError(
                "UnknownCounter",
                f"steps[{self.progress.step}].repeat.while names the counter {repeat.while_}, "
                f"which the code neither mentions nor counts. {step} counted: "
                + (", ".join(sorted(counted)) or "nothing")
                + ". If the name is right, have the step add 0 to it",
            )

    def _finish_control_task(self, result: Success) -> None:
        progress = self.progress
        if progress.cleaning_up:
            if result.committed:
                progress.failure_reason = progress.failure_message = ""
            self._move_to(JobState.SUCCEEDED if result.committed else JobState.FAILED)
        elif progress.state is JobState.SEALING:
            self._finish_stage()
        elif result.plan is None:
            raise JobFailedError("Error", "a worker finished planning and gave no plan")
        elif progress.state is JobState.PLANNING_RANGES:
            self._begin_second_pass(result.plan.body)
        elif progress.state is JobState.PLANNING_JOB:
            progress.job_plan, data = named_plan(result.plan)
            self.plans[progress.job_plan] = data
            if result.stale:
                self._run_again(result.stale.step, result.stale.reason)
            kept = len(progress.finished_rounds)
            self._steps[kept:] = [StepStatus(name=step.name) for step in self._steps[kept:]]
            outdated = tuple(heavy_key_start(step.name) for step in self._steps[kept:])
            warnings = progress.warnings.items()
            progress.warnings = {was: why for was, why in warnings if not was.startswith(outdated)}
            self._move_to(JobState.PLANNING_STAGE)
        else:
            self.stage = self._stage_from(result.plan)
            # A stage that came whole from the cache has no tasks, and its plan brings the totals.
            self.stage.maps.totals.add(result.counters, result.counts)
            progress.stage_plan, data = named_plan(result.plan)
            self.plans[progress.stage_plan] = data
            if self.stage.shuffles:
                self._tracker.recorder.start_partitions(self.stage.reduces.total)
            self._move_to(JobState.RUNNING)
            self.advance()

    def _begin_second_pass(self, body: bytes) -> None:
        first = msgspec.msgpack.decode(self.plans.pop(self.progress.stage_plan), type=Plan)
        assert self.stage is not None
        assert first.outline is not None
        self.progress.stage_plan, data = named_plan(Plan(body, replace(first.outline, map_pass=2)))
        self.plans[self.progress.stage_plan] = data
        self.stage.begin_second_pass()
        self._move_to(JobState.RUNNING)

    def _finish_stage(self) -> None:
        assert self.stage is not None
        progress, totals, last = self.progress, self.stage.totals, self._is_last_stage
        if unsettled := progress.unsettled(self.spec, totals.counters):
            raise JobFailedError(NOT_SETTLED, unsettled)
        self._steps, self.stage = self.steps, None
        thin_rounds(self._steps[progress.step], self.spec)
        self.plans.pop(progress.stage_plan, None)
        progress.seal(self.spec, totals)
        self._move_to(JobState.SUCCEEDED if last else JobState.PLANNING_STAGE)

    def _run_again(self, step: int, reason: str) -> None:
        self.progress.go_back_to(step)
        # An earlier retry's reason is out of date.
        warnings = self.progress.warnings.items()
        self.progress.warnings = {text: why for text, why in warnings if why != RUNS_AGAIN}
        self.warn(RUNS_AGAIN, f"{self.step_name} runs again: {reason}")

    def _stage_from(self, plan: Plan) -> Stage:
        outline = plan.outline
        if (
            outline is None
            or len(outline.split_bytes) != len(outline.split_replicas)
            or max(outline.split_replicas, default=-1) >= len(outline.replica_sets)
        ):
            raise JobFailedError("Error", "a worker gave a plan whose splits do not add up")
        return Stage(self.progress.stage, outline)

    def _move_to(self, state: JobState) -> None:
        self.progress.move_to(state)
        self.decisions += 1
        if self.progress.ended:
            if self.stage is not None:
                self._steps, self.progress.unsealed = self.steps, self.stage.totals
            self.stage, self.plans = None, {}
            self.progress.job_plan = self.progress.stage_plan = ""
        self.open_tasks()
