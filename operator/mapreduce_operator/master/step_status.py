"""The current step's entry in `status.steps`."""

from msgspec.structs import asdict

from mapreduce_operator.api.status import Statistics, StepStatus, TaskTally
from mapreduce_operator.master.counters import Totals, total_of
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_table import TaskTable


def step_status(name: str, progress: JobProgress, stage: Stage) -> StepStatus:
    finished = progress.state in (JobState.SEALING, JobState.SUCCEEDED)
    counts = total_of(Totals(counts=progress.earlier_rounds), stage.totals).counts
    return StepStatus(
        name=name,
        round=progress.round,
        map=_tally(stage.maps, finished),
        reduce=_tally(stage.reduces, finished),
        planned_bytes=stage.planned_bytes,
        statistics=Statistics(**asdict(counts)),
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
