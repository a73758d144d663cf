"""`status.steps`: the current step's figures come from its stage; finished steps keep theirs."""

from msgspec.structs import asdict

from mapreduce.protocol.work import Counts
from mapreduce.spec import JobSpec
from mapreduce_operator.api.status import Statistics, StepStatus, TaskTally
from mapreduce_operator.master.counters import Totals, total_of
from mapreduce_operator.master.job_state import Activity, Course
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_state import TaskTable


def statistics(counts: Counts) -> Statistics:
    return Statistics(**asdict(counts))


class StepLedger:
    def __init__(self, spec: JobSpec, stored: list[StepStatus]) -> None:
        self.entries = list(stored) or [StepStatus(name=name) for name in spec.step_names()]

    def name(self, course: Course) -> str:
        return self.entries[course.step].name

    def clear_unfinished(self, course: Course) -> None:
        for step in range(len(course.finished_rounds), len(self.entries)):
            self.entries[step] = StepStatus(name=self.entries[step].name)

    def update(self, course: Course, stage: Stage, *, sealed: bool) -> None:
        finished = sealed or course.activity is Activity.SEALING
        self.entries[course.step] = StepStatus(
            name=self.name(course),
            round=course.round,
            map=_tally(stage.maps, finished),
            reduce=_tally(stage.reduces, finished),
            planned_bytes=stage.planned_bytes,
            statistics=statistics(
                total_of(Totals(counts=course.earlier_rounds), stage.totals).counts
            ),
        )


def _tally(table: TaskTable, finished: bool) -> TaskTally:
    return TaskTally(
        total=table.total,
        # Map output that was lost after every reducer had read it is not made again.
        completed=table.total if finished else table.completed,
        running=len(table.running),
        failed=table.failed,
        backups=table.backups,
    )
