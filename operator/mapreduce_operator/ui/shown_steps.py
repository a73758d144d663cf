"""A job's steps, as the page's tables group and name them."""

import re
from dataclasses import dataclass

from mapreduce_operator.api.history import History
from mapreduce_operator.api.status import JobStatus, Statistics, StepStatus
from mapreduce_operator.client.step_table import StepRow, stage_names

ROUNDS_IN_VIEW = 12
_STAGE = re.compile(r"\[?s([0-9]+)-")


@dataclass(frozen=True)
class ShownStep:
    status: StepStatus
    total: StepRow
    rounds: list[StepRow]

    @property
    def folded_rounds(self) -> int:
        """How many of the earliest are out of view until the reader asks for them."""
        extra = len(self.rounds) - ROUNDS_IN_VIEW
        return extra if extra > 1 else 0

    @property
    def latest_name(self) -> str:
        """Of the round that the step's tallies of tasks count."""
        step = self.status
        return f"{step.name}, round {step.round}" if step.round else step.name

    @property
    def latest_counts(self) -> Statistics | None:
        """None if that round is known only together with others."""
        step = self.status
        if not step.round:
            return step.statistics
        return next((each.statistics for each in step.rounds if each.round == step.round), None)


def steps_of(status: JobStatus) -> list[ShownStep]:
    return [
        ShownStep(step, StepRow(step, step), [StepRow(step, r) for r in step.rounds if step.round])
        for step in status.steps
    ]


class StageNames:
    """What the `s10` in a task's name stands for. A job of one stage needs no names."""

    def __init__(self, status: JobStatus, history: History) -> None:
        has_several = len(status.steps) > 1 or any(step.round for step in status.steps)
        self.by_number = stage_names(status, history) if has_several else {}

    def of(self, task: str) -> str:
        """`task` may also be a line of a log. The name is empty if it is not known."""
        found = _STAGE.match(task)
        return self.by_number.get(int(found[1]), "") if found else ""
