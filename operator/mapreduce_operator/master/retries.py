"""What a failure costs a task, and when the job has had enough."""

from mapreduce.protocol.work import Cause, Failure
from mapreduce.spec import Faults
from mapreduce_operator.master.task_state import Trouble

MAX_LOSSES = 10
MAX_SHORTAGES = 3
"""Another node may have room, or another task may free some, but waiting seldom helps."""
MAX_DELAY = 2.0


class JobFailedError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason, self.message = reason, message


def charge_loss(trouble: Trouble, task: str, why: str) -> None:
    trouble.losses += 1
    check_losses(trouble.losses, task, why)


def check_losses(losses: int, task: str, why: str) -> None:
    if losses >= MAX_LOSSES:
        raise JobFailedError("TaskLost", f"{task} was lost {MAX_LOSSES} times. Last: {why}")


def charge_failure(
    trouble: Trouble, task: str, failure: Failure, faults: Faults, now: float
) -> None:
    cause, message = failure.cause, failure.message
    trouble.shortages += failure.shortage
    if trouble.shortages >= MAX_SHORTAGES:
        raise JobFailedError("OutOfResources", f"{task} cannot go on. {message}")
    if cause in (Cause.FATAL, Cause.OUTPUT_OWNED):
        raise JobFailedError("Error", message)
    if cause in (Cause.INFRASTRUCTURE, Cause.DAMAGED):
        trouble.not_before = now + min(MAX_DELAY, 0.1 * 2**trouble.losses)
        charge_loss(trouble, task, message)
        return
    if cause is Cause.CRASH and faults.max_skipped_records and not trouble.crashed:
        # The next attempt finds the records that crash, and skips them.
        trouble.crashed = True
        return
    trouble.failures += 1
    if trouble.failures >= faults.max_attempts:
        times = "once" if trouble.failures == 1 else f"{trouble.failures} times"
        raise JobFailedError("TaskFailed", f"{task} failed {times}. {message}")
