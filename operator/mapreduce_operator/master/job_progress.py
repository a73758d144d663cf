"""How far a job has come: its state, its step and round, and what it has counted."""

from msgspec import Struct, field

from mapreduce.protocol.measures import LineTime
from mapreduce.protocol.work import Counts, Success
from mapreduce.spec import JobSpec, Repeat
from mapreduce.spec.steps import round_steps
from mapreduce_operator.master.counters import Totals, total_of
from mapreduce_operator.master.job_state import JOB_TRANSITIONS, JobState
from mapreduce_operator.master.stage_measures import StageMeasures, hottest
from mapreduce_operator.master.transitions import check_transition

NOT_SETTLED = "NotSettled"


class FinishedStep(Struct, frozen=True):
    """What a retry needs in order to go on from this step's end, though later ones have run."""

    rounds: int
    sealed: Totals
    """Over every stage up to its end."""
    counts: Counts
    """Over its own rounds."""
    last_counters: dict[str, int]


class JobProgress(Struct):
    state: JobState = field(default=JobState.PLANNING_JOB, name="activity")
    stage: int = 0
    step: int = 0
    round: int = 0
    retry: int = 0
    job_plan: str = ""
    stage_plan: str = ""
    sealed: Totals = field(default_factory=Totals)
    """Over every sealed stage."""
    unsealed: Totals = field(default_factory=Totals)
    """Over the stage in which the job failed."""
    earlier_rounds: Counts = field(default_factory=Counts)
    """Over the sealed rounds of the current step."""
    previous_counters: dict[str, int] = field(default_factory=dict)
    failure_reason: str = ""
    failure_message: str = ""
    warnings: dict[str, str] = field(default_factory=dict)
    """Each message, and its reason."""
    finished: dict[int, FinishedStep] = field(default_factory=dict)
    """The first release stored none, so its retries go back to the first step."""
    loop_counts: dict[int, Counts] = field(default_factory=dict)
    """In a loop of several steps, `earlier_rounds` for each that follows the current one."""
    measures: StageMeasures = field(default_factory=StageMeasures)
    """Of the current stage."""
    hot_lines: dict[int, list[LineTime]] = field(default_factory=dict)
    """For each step, over its rounds."""

    @property
    def ended(self) -> bool:
        return self.state in (JobState.SUCCEEDED, JobState.FAILED)

    @property
    def cleaning_up(self) -> bool:
        return self.state in (JobState.ABANDONING, JobState.UNDOING_COMMIT)

    def move_to(self, state: JobState) -> None:
        check_transition(JOB_TRANSITIONS, self.state, state)
        self.state = state

    def add_measures(self, success: Success) -> None:
        self.measures.add(success)
        if lines := success.measures and success.measures.hot_lines:
            self.hot_lines[self.step] = hottest([*self.hot_lines.get(self.step, ()), *lines])

    def repeat_of(self, spec: JobSpec) -> Repeat | None:
        return spec.steps[self.step].repeat if spec.steps else None

    def round_counters(self, spec: JobSpec, counters: dict[str, int]) -> dict[str, int]:
        """Those of the current stage, added to those of the earlier steps of its round."""
        if self.step == round_steps(spec.steps, self.step)[0]:
            return counters
        return total_of(Totals(self.previous_counters), Totals(counters)).counters

    def repeats(self, spec: JobSpec, counters: dict[str, int]) -> bool:
        """Whether the step needs another round, even if `repeat.max` allows none."""
        repeat = self.repeat_of(spec)
        if repeat is None:
            return False
        below_max = self.round + 1 < repeat.max
        if repeat.while_ is None:
            return below_max
        counted = self.round_counters(spec, counters).get(repeat.while_, 0)
        return counted != 0 and (below_max or repeat.at_max != "stop")

    def unsettled(self, spec: JobSpec, counters: dict[str, int]) -> str | None:
        """Describe a step that needs another round and may not have one."""
        repeat = self.repeat_of(spec)
        if repeat is None or self.round + 1 < repeat.max or not self.repeats(spec, counters):
            return None
        assert repeat.while_ is not None
        counters = self.round_counters(spec, counters)
        return (
            f"{spec.step_names()[self.step]} has not settled: the counter {repeat.while_} is still "
            f"{counters[repeat.while_]}, and steps[{self.step}].repeat.max is {repeat.max}. Retry "
            "with a higher max to go on from here, or with atMax: stop to accept this result"
        )

    def is_last_stage(self, spec: JobSpec, counters: dict[str, int]) -> bool:
        return self.step + 1 == len(spec.step_names()) and not self.repeats(spec, counters)

    def seal(self, spec: JobSpec, stage: Totals) -> None:
        self.sealed.add(stage.counters, stage.counts)
        self.sealed.counts.operations = {}  # Their numbers mean something only within a step.
        self.stage_plan, self.measures = "", StageMeasures()
        if self.is_last_stage(spec, stage.counters):
            return
        counts = total_of(Totals(counts=self.earlier_rounds), stage).counts
        loop = round_steps(spec.steps, self.step)
        counters = self.round_counters(spec, stage.counters)
        end = FinishedStep(self.round + 1, total_of(self.sealed), counts, counters)
        self.finished[self.step] = end
        if self.repeats(spec, stage.counters):
            self._start_another_round(loop)
        else:
            self.step += 1
            self.round = self.round if self.step in loop else 0
            self.earlier_rounds = self.loop_counts.pop(self.step, Counts())
        self.stage, self.previous_counters = self.stage + 1, counters

    def _start_another_round(self, loop: range) -> None:
        """After one that the loop's last step has finished."""
        self.step, self.round = loop[0], self.finished[loop[-1]].rounds
        self.loop_counts = {step: self.finished.pop(step).counts for step in loop}
        self.earlier_rounds = self.loop_counts.pop(self.step)

    def start_retry(self, spec: JobSpec) -> None:
        """The stage gets a new number, so nothing the failed one left can be taken for its."""
        counters = self.unsealed.counters
        # The round that did not settle was sealed, but as pairs, which cannot be the job's output.
        if self.failure_reason == NOT_SETTLED and not (
            self.unsettled(spec, counters) or self.is_last_stage(spec, counters)
        ):
            self.seal(spec, self.unsealed)
        else:
            self.stage += 1
        self.move_to(JobState.PLANNING_JOB)
        self.job_plan = self.stage_plan = self.failure_reason = self.failure_message = ""
        self.retry, self.unsealed, self.measures = spec.retry, Totals(), StageMeasures()
        self._follow_round_limits(spec)

    @property
    def finished_rounds(self) -> list[int]:
        ended = [self.finished[n].rounds if n in self.finished else 1 for n in range(self.step)]
        rest_of_loop = 1 + len(self.loop_counts)
        return ended + [self.round] * rest_of_loop if self.round else ended

    def go_back_to(self, step: int) -> None:
        """To the start of a step, as if it and those after it had never run."""
        before = self.finished.get(step - 1)
        self.step, self.round, self.earlier_rounds = step if before else 0, 0, Counts()
        self.sealed = total_of(before.sealed) if before else Totals()
        self.previous_counters = before.last_counters if before else {}
        self.finished = {n: end for n, end in self.finished.items() if n < self.step}
        self.hot_lines = {n: lines for n, lines in self.hot_lines.items() if n < self.step}
        self.loop_counts = {}

    def _follow_round_limits(self, spec: JobSpec) -> None:
        """A changed `repeat.max` may ask for more rounds of a step that had ended, or for fewer."""
        begun = (spec.steps or [])[: round_steps(spec.steps, self.step).stop]
        for step, described in enumerate(begun):
            repeat, end = described.repeat, self.finished.get(step)
            if repeat is None:
                continue
            unsettled = end and (not repeat.while_ or end.last_counters.get(repeat.while_))
            needs_another = not end or (unsettled and repeat.while_ and repeat.at_max != "stop")
            if (end.rounds if end else self.round) + bool(needs_another) > repeat.max:
                self.go_back_to(round_steps(spec.steps, step)[0])
                return
            if end and unsettled and end.rounds < repeat.max:
                self.go_back_to(step + 1)
                self._start_another_round(round_steps(spec.steps, step))
                return
