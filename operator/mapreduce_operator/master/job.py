"""Moves a job along its course: which chore or stage is on the board, and what follows it."""

import hashlib
from collections.abc import Mapping

import msgspec

from mapreduce.protocol.work import (
    Abandon,
    JobIdentity,
    Plan,
    PlanStage,
    Seal,
    StaleStep,
    Success,
    TaskKind,
    Work,
)
from mapreduce.spec import JobSpec
from mapreduce_operator.master.attempts import Board
from mapreduce_operator.master.checkpoint import Checkpoint, restore_tasks, store_tasks
from mapreduce_operator.master.counters import Totals, excess, total_of
from mapreduce_operator.master.history_recorder import Journal, shorten
from mapreduce_operator.master.job_state import NOT_SETTLED, Activity, Course
from mapreduce_operator.master.retries import JobFailedError
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.step_status import StepLedger
from mapreduce_operator.master.workers import Roster

# Workers take this long to give up on a master that froze, which is not their silence.
RECONNECT_ALLOWANCE = 5.0
ABANDON_LIMIT = 15.0
MAX_WARNINGS = 8
RUNS_AGAIN = "StepRunsAgain"

_CHORES = {
    Activity.PLANNING_JOB: TaskKind.PLAN_JOB,
    Activity.PLANNING_STAGE: TaskKind.PLAN_STAGE,
    Activity.SEALING: TaskKind.SEAL,
    Activity.ABANDONING: TaskKind.ABANDON,
    Activity.UNDOING_COMMIT: TaskKind.ABANDON,
}


def named_plan(plan: Plan) -> tuple[str, bytes]:
    data = msgspec.msgpack.encode(plan)
    return hashlib.sha256(data).hexdigest()[:16], data


class Job:
    def __init__(
        self, spec: JobSpec, board: Board, roster: Roster, journal: Journal, steps: StepLedger
    ) -> None:
        self.spec, self.steps = spec, steps
        self._board, self._roster, self._journal = board, roster, journal
        self.course = Course(retry=spec.retry)
        self.stage: Stage | None = None
        self.plans: dict[str, bytes] = {}
        self.decisions = 1
        """Counts what must be stored before anything acts on it. The first is the epoch."""
        self.rival: tuple[JobIdentity, str] | None = None
        """A job that has claimed the output, and the error to give unless it has ended."""
        self.ended_rival = ""
        self._abandon_by = ABANDON_LIMIT

    def resume(self, checkpoint: Checkpoint, plans: Mapping[str, bytes]) -> None:
        course = self.course = checkpoint.course
        if course.activity is Activity.FAILED and self.spec.retry > course.retry:
            course.start_retry(self.spec)
            return
        for name, node in checkpoint.workers.items():
            self._roster.expect(name, node, RECONNECT_ALLOWANCE)
        self.plans = dict(plans)
        if checkpoint.maps is not None and checkpoint.reduces is not None:
            self.stage = self._stage_from(
                msgspec.msgpack.decode(plans[course.stage_plan], type=Plan)
            )
            restore_tasks(self.stage.maps, checkpoint.maps)
            restore_tasks(self.stage.reduces, checkpoint.reduces)
            self.stage.reduced_digest = checkpoint.reduced_digest

    def lay_out_board(self) -> None:
        if self.course.activity is Activity.RUNNING:
            assert self.stage is not None
            self._board.open_stage(self.stage)
            if self.stage.shuffles:
                for index, winner in enumerate(self.stage.maps.winners):
                    if winner is not None:
                        self._roster.workers[winner].held[index] = -1
        elif self.course.ended:
            self._board.clear()
        else:
            self._board.open_chore(self.course.stage, _CHORES[self.course.activity])

    def checkpoint(self) -> Checkpoint:
        workers = {worker.name: worker.node for worker in self._roster.workers.values()}
        if self.stage is None:
            return Checkpoint(self.course, workers)
        maps, reduces = store_tasks(self.stage.maps), store_tasks(self.stage.reduces)
        return Checkpoint(self.course, workers, maps, reduces, self.stage.reduced_digest)

    @property
    def totals(self) -> Totals:
        return total_of(*self._subtotals)

    @property
    def _subtotals(self) -> list[Totals]:
        if self.stage is None:
            return [self.course.sealed, self.course.unsealed]
        return [self.course.sealed, self.stage.maps.totals, self.stage.reduces.totals]

    @property
    def is_committing(self) -> bool:
        """`_SUCCESS` may appear at any moment, or be there already, and only a worker can tell.

        So neither a deadline nor a suspension stops the job now.
        """
        course, stage = self.course, self.stage
        if course.activity is Activity.SEALING and stage is not None:
            return course.is_last_stage(self.spec, stage.totals.counters)
        return course.activity is Activity.UNDOING_COMMIT

    def chore(self) -> Work:
        """The work for any activity but running a stage or planning the job."""
        course, stage = self.course, self.stage
        if course.activity is Activity.PLANNING_STAGE:
            return PlanStage(course.step, course.round, course.previous_counters)
        if course.failure_reason:
            unsettled = course.failure_reason == NOT_SETTLED
            return Abandon(keep_sealed=course.step > 0 or course.round > 0 or unsettled)
        assert stage is not None
        winners = [winner for winner in stage.writers.winners if winner is not None]
        last = course.is_last_stage(self.spec, stage.totals.counters)
        return Seal(winners, stage.reduced_digest, last)

    def check(self, success: Success) -> None:
        """Refuse a result that takes the job past one of its limits."""
        for message in success.warnings:
            self.warn("TaskWarning", message)
        if problem := excess(self._subtotals, success.counters):
            raise JobFailedError("CounterLimit", problem)
        if success.counts and (skipped := success.counts.skipped_records):
            skipped += sum(part.counts.skipped_records for part in self._subtotals)
            if skipped > (limit := self.spec.faults.max_skipped_records):
                message = f"{skipped} records failed, and faults.maxSkippedRecords is {limit}"
                raise JobFailedError("TooManyBadRecords", f"{message}. One: {success.last_skipped}")

    def warn(self, reason: str, message: str) -> None:
        message, warnings = shorten(message, 500), self.course.warnings
        if message not in warnings and len(warnings) < MAX_WARNINGS:
            warnings[message] = reason
            self._journal.announce(reason, message, warning=True)

    def advance(self) -> None:
        """Take every step along the course that finished work allows."""
        course, stage, result = self.course, self.stage, self._board.chore_result
        if course.activity is Activity.RUNNING:
            assert stage is not None
            self._check_keys(stage)
            if stage.done:
                self._check_stage(stage)
                self._decide(Activity.SEALING)
        elif result is not None:
            self._finish_chore(result)
        elif course.activity is Activity.ABANDONING and self._board.clock >= self._abandon_by:
            self._end(Activity.FAILED)

    def fail(self, reason: str, message: str, *, clean_up: bool = True) -> None:
        course = self.course
        if course.ended:
            return
        if course.activity is Activity.UNDOING_COMMIT:
            course.failure_message += (
                "\nThe commit could be neither undone nor checked, so it may have taken effect: "
                + shorten(message, 1000)
            )
        if course.failure_reason:
            self._end(Activity.FAILED)
            return
        course.failure_reason, course.failure_message = reason, shorten(message, 8000)
        self.rival, self._abandon_by = None, self._board.clock + ABANDON_LIMIT
        if self.is_committing:
            self._decide(Activity.UNDOING_COMMIT)
        elif clean_up and (course.job_plan or self._roster.workers):
            self._decide(Activity.ABANDONING)
        else:
            self._end(Activity.FAILED)

    def _check_keys(self, stage: Stage) -> None:
        if self.spec.steps and self.spec.steps[self.course.step].disjoint_keys:
            return
        if mismatch := stage.unmatched_keys():
            raise JobFailedError(
                "KeysNeverMeet",
                f"in {self.steps.name(self.course)}, {mismatch}. To join them, give them one type, "
                "as with int(key). To keep them apart, set disjointKeys: true on the step",
            )

    def _check_stage(self, stage: Stage) -> None:
        """Refuse a finished stage whose result cannot be what was meant."""
        step = self.steps.name(self.course)
        if everything := stage.skipped_everything():
            example = f". One: {stage.last_skipped}" if stage.last_skipped else ""
            raise JobFailedError("AllRecordsSkipped", f"{step} skipped {everything}{example}")
        repeat = self.course.repeat_of(self.spec)
        if repeat and stage.counter_is_unknown and repeat.while_ not in stage.totals.counters:
            raise JobFailedError(
                "UnknownCounter",
                f"steps[{self.course.step}].repeat.while names the counter {repeat.while_}, which "
                f"the code neither mentions nor counts. {step} counted: "
                + (", ".join(sorted(stage.totals.counters)) or "nothing")
                + ". If the name is right, have the step add 0 to it",
            )

    def _finish_chore(self, result: Success) -> None:
        course = self.course
        if course.failure_reason:
            if result.committed:
                course.failure_reason = course.failure_message = ""
            self._end(Activity.SUCCEEDED if result.committed else Activity.FAILED)
            return
        if course.activity is Activity.SEALING:
            assert self.stage is not None
            if unsettled := course.unsettled(self.spec, self.stage.totals.counters):
                raise JobFailedError(NOT_SETTLED, unsettled)
            self.steps.update(course, self.stage, sealed=True)
            self.plans.pop(course.stage_plan, None)
            course.seal(self.spec, self.stage.totals)
            self.stage = None
            if course.ended:
                self._end(Activity.SUCCEEDED)
            else:
                self._decide(Activity.PLANNING_STAGE)
            return
        if result.plan is None:
            raise JobFailedError("Error", "a worker finished planning and gave no plan")
        name, data = named_plan(result.plan)
        if course.activity is Activity.PLANNING_JOB:
            self.plans[name], course.job_plan = data, name
            if result.stale:
                self._run_again(result.stale)
            self.steps.clear_unfinished(course)
            self._decide(Activity.PLANNING_STAGE)
            return
        self.stage = self._stage_from(result.plan)
        self.plans[name], course.stage_plan = data, name
        if self.stage.shuffles:
            self._journal.start_partitions(self.stage.reduces.total)
        self._decide(Activity.RUNNING)
        self.advance()

    def _run_again(self, stale: StaleStep) -> None:
        course = self.course
        course.go_back_to(stale.step)
        # An earlier retry's reason is out of date.
        course.warnings = {text: why for text, why in course.warnings.items() if why != RUNS_AGAIN}
        self.warn(RUNS_AGAIN, f"{self.steps.name(course)} runs again: {stale.reason}")

    def _stage_from(self, plan: Plan) -> Stage:
        outline = plan.outline
        if (
            outline is None
            or len(outline.split_bytes) != len(outline.split_replicas)
            or max(outline.split_replicas, default=-1) >= len(outline.replica_sets)
        ):
            raise JobFailedError("Error", "a worker gave a plan whose splits do not add up")
        return Stage(self.course.stage, outline)

    def _decide(self, activity: Activity) -> None:
        self.course.activity = activity
        self.decisions += 1
        self.lay_out_board()

    def _end(self, activity: Activity) -> None:
        self._board.clear()
        if self.stage is not None:
            self.steps.update(self.course, self.stage, sealed=activity is Activity.SUCCEEDED)
            self.course.unsealed = self.stage.totals
        self.stage, self.plans = None, {}
        self.course.job_plan = self.course.stage_plan = ""
        self._decide(activity)
