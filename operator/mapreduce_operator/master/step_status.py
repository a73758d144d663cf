"""The current step's entry in `status.steps`."""

from operator import attrgetter

from msgspec.structs import asdict

from mapreduce.protocol.work import Counts
from mapreduce_operator.api.status import CacheUse, Statistics, StepStatus, TaskTally
from mapreduce_operator.master.counters import Totals, total_of
from mapreduce_operator.master.history_recorder import shorten
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_table import TaskTable
from mapreduce_operator.master.workers import Attempt

_LONGEST_ESTIMATE = 1e9


def step_status(name: str, progress: JobProgress, stage: Stage) -> StepStatus:
    finished = progress.state in (JobState.SEALING, JobState.SUCCEEDED)
    counts = total_of(Totals(counts=progress.earlier_rounds), stage.totals).counts
    # A stage with no tasks came whole from the cache.
    whole = Counts() if stage.maps.total else stage.totals.counts
    return StepStatus(
        name=name,
        round=progress.round,
        map=_tally(stage.maps, finished, whole.maps_reused),
        reduce=_tally(stage.reduces, finished, whole.reduces_reused),
        planned_bytes=stage.planned_bytes or whole.input_bytes,
        statistics=Statistics(**asdict(counts)),
        cache=_cache_use(counts, stage, finished),
    )


def _cache_use(counts: Counts, stage: Stage, finished: bool) -> CacheUse | None:
    if not (stage.not_reused or counts.maps_reused):
        return None
    all_reused = finished and not (counts.maps_run or counts.reduces_run)
    return CacheUse(
        maps_reused=counts.maps_reused,
        maps_run=counts.maps_run,
        reduces_reused=counts.reduces_reused,
        reduces_run=counts.reduces_run,
        saved_seconds=counts.saved_milliseconds / 1000,
        reason="" if all_reused else shorten(stage.not_reused, 500),
    )


def _tally(table: TaskTable, finished: bool, reused: int) -> TaskTally:
    if reused:
        return TaskTally(total=reused, completed=reused)
    leaders = [max(attempts, key=attrgetter("fraction")) for attempts in table.running.values()]
    leaders = [attempt for attempt in leaders if not attempt.fetching]
    partly = sum(attempt.fraction for attempt in leaders)
    return TaskTally(
        percent=round(100 * (table.completed + partly) / table.total, 4) if partly else None,
        total=table.total,
        # Map output that was lost after every reducer had read it is not made again.
        completed=table.total if finished else table.completed,
        running=len(table.running),
        seconds_left=_seconds_left(table, leaders, partly),
        failed=table.failed,
        backups=table.backups,
    )


def _seconds_left(table: TaskTable, running: list[Attempt], partly: float) -> int | None:
    if not running or not (measured := len(table.timings) + partly):
        return None
    spent = sum(seconds for seconds, _ in table.timings)
    spent += sum(max(0.0, attempt.advanced - attempt.began) for attempt in running)
    left = table.total - table.completed - partly
    return round(min(_LONGEST_ESTIMATE, max(1, spent / measured * left / len(running))))
