"""How far a stage's map or reduce tasks are, and how long they have left."""

from operator import attrgetter
from statistics import median

from mapreduce_operator.api.status import TaskTally
from mapreduce_operator.master.task_table import TaskTable
from mapreduce_operator.master.workers import Attempt

_LONGEST_ESTIMATE, _LEAST_MEASURED = 1e9, 1e-12
_SLOW_SECONDS, _SLOW_FACTOR = 3.0, 5


def tally_of(table: TaskTable, clock: float, *, is_finished: bool, reused: int) -> TaskTally:
    if reused:
        return TaskTally(total=reused, completed=reused)
    leaders = [max(attempts, key=attrgetter("fraction")) for attempts in table.running.values()]
    leaders = [attempt for attempt in leaders if not attempt.fetching]
    partly = sum(attempt.fraction for attempt in leaders)
    slow = _slow_tasks(table, leaders, clock)
    if table.idle and len(slow) < len(leaders):
        slow = []  # They hold nothing up yet, and a large job always has some.
    # When several are slow, their own progress is the estimate, if they make any.
    is_unknown = len(slow) == 1 or any(clock - each.advanced > _SLOW_SECONDS for each in slow)
    # With no task finished, a pace that the running ones have not kept up is no guide.
    is_unknown |= not table.timings and all(_has_stalled(each, clock) for each in leaders)
    return TaskTally(
        percent=round(100 * (table.completed + partly) / table.total, 4) if partly else None,
        total=table.total,
        # Map output that was lost after every reducer had read it is not made again.
        completed=table.total if is_finished else table.completed,
        running=len(table.running),
        seconds_left=None if is_unknown else _seconds_left(table, leaders, partly),
        slow_task=slow[0].id.task_name if len(slow) == 1 else None,
        failed=table.failed,
        backups=table.backups,
    )


def _has_stalled(attempt: Attempt, clock: float) -> bool:
    return clock - attempt.advanced > max(_SLOW_SECONDS, attempt.advanced - attempt.began)


def _slow_tasks(table: TaskTable, leaders: list[Attempt], clock: float) -> list[Attempt]:
    if len(table.timings) < 2:
        return []
    longest = max(_SLOW_SECONDS, _SLOW_FACTOR * median(seconds for seconds, _ in table.timings))
    # A backup is young, but its task is not.
    return [each for each in leaders if clock - table.running[each.id.index][0].began > longest]


def _seconds_left(table: TaskTable, running: list[Attempt], partly: float) -> int | None:
    measured = len(table.timings) + sum(each.fraction - each.replayed for each in running)
    if not running or measured < _LEAST_MEASURED:
        return None
    spent = sum(seconds for seconds, _ in table.timings)
    spent += sum(max(0.0, attempt.advanced - attempt.began) for attempt in running)
    left = table.total - table.completed - partly
    return round(min(_LONGEST_ESTIMATE, max(1, spent / measured * left / len(running))))
