"""What a failure costs a task, and when the job has had enough."""

from mapreduce.protocol.work import Cause, Failure
from mapreduce.spec import Faults
from mapreduce_operator.master.task_table import TaskFailures

MAX_LOSSES = 10
MAX_SHORTAGES = 3
"""Another node may have room, or another task may free some, but waiting seldom helps."""
MAX_DELAY = 2.0


class JobFailedError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message


def charge_loss(past: TaskFailures, task: str, why: str) -> None:
    past.losses += 1
    check_losses(past.losses, task, why)


def check_losses(losses: int, task: str, why: str) -> None:
    if losses >= MAX_LOSSES:
        raise JobFailedError("TaskLost", f"{task} was lost {MAX_LOSSES} times. Last: {why}")


def charge_failure(
    past: TaskFailures, task: str, failure: Failure, faults: Faults, now: float
) -> None:
    cause, message = failure.cause, failure.message
    past.shortages += failure.shortage
    if past.shortages >= MAX_SHORTAGES:
        raise JobFailedError("OutOfResources", f"{task} cannot go on. {message}")
    if cause in (Cause.FATAL, Cause.OUTPUT_OWNED):
        raise JobFailedError("Error", message)
    if cause in (Cause.INFRASTRUCTURE, Cause.DAMAGED):
        past.not_before = now + min(MAX_DELAY, 0.1 * 2**past.losses)
        charge_loss(past, task, message)
        return
    if cause is Cause.CRASH and faults.max_skipped_records and not past.crashed:
        # The next attempt finds the records that crash, and skips them.
        past.crashed = True
        return
    past.failures += 1
    if past.failures >= faults.max_attempts:
        times = "once" if past.failures == 1 else f"{past.failures} times"
        raise JobFailedError("TaskFailed", f"{task} failed {times}. {message}")
