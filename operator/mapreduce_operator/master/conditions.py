"""A job's phase, message and conditions, in words for people."""

from datetime import datetime

from mapreduce_operator.api.status import Condition, JobStatus, Phase
from mapreduce_operator.master.history_recorder import shorten, timestamp
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_sequencer import JobSequencer
from mapreduce_operator.master.job_state import JobState
from mapreduce_operator.master.platform_messages import Obstacle, Queued


def phase_of(progress: JobProgress, suspended: bool, has_workers: bool) -> Phase:
    if progress.ended:
        return "Succeeded" if progress.state is JobState.SUCCEEDED else "Failed"
    if suspended:
        return "Suspended"
    return "Running" if progress.job_plan or has_workers else "Pending"


def message_of(job: JobSequencer, phase: Phase, obstacles: list[Obstacle], sampled: float) -> str:
    progress, stage = job.progress, job.stage
    if progress.failure_message:
        return progress.failure_message
    if phase == "Succeeded":
        return f"wrote {job.spec.locate(job.spec.output.path)}"
    if phase == "Suspended":
        return "suspended"
    if obstacles:
        return shorten("; ".join(obstacle.message for obstacle in obstacles), 2000)
    if phase == "Pending":
        return "starting workers"
    if progress.state is JobState.PLANNING_JOB:
        return "planning"
    doing = "planning"
    if stage is not None and progress.state is not JobState.PLANNING_RANGES:
        doing = "mapping" if stage.maps.idle or stage.maps.running else "reducing"
        doing = "committing" if progress.state is JobState.SEALING else doing
    doing += f" {job.step_name}" + (f", round {progress.round}" if progress.round else "")
    return f"{doing} (sampled {int(100 * sampled)}%)" if sampled else doing


def with_queue(message: str, queued: Queued, keep_message: bool) -> str:
    if not (count := len(queued.workers)):
        return message
    waiting = f"{count} worker waits" if count == 1 else f"{count} workers wait"
    said = f"queued: {waiting} for {queued.queue}"
    return f"{message}; {said}" if keep_message else said


def cannot_resume(status: JobStatus, why: str, now: float) -> JobStatus:
    message, time = f"the job cannot be resumed: {why}", timestamp(now)
    failed = _true("Failed", "CannotResume", message, time)
    ending = {"phase": "Failed", "message": message, "completion_time": time}
    return status.model_copy(update=ending | {"conditions": [failed], "epoch": status.epoch + 1})


def conditions_of(
    stored: list[Condition],
    progress: JobProgress,
    status: JobStatus,
    stuck: str | None,
    queued: bool,
    now: datetime,
) -> list[Condition]:
    """A condition appears when it first holds, and is False from when it stops holding."""
    by_type = {condition.type: condition for condition in stored}
    held = {c.type: c.last_transition_time for c in stored if c.status == "True"}
    for kind, reason in {
        "Complete": status.phase == "Succeeded" and "Succeeded",
        "Failed": status.phase == "Failed" and progress.failure_reason,
        "Suspended": status.phase == "Suspended" and "Suspended",
        "Queued": queued and "Queued",
        "Stuck": stuck,
    }.items():
        if reason:
            by_type[kind] = _true(kind, reason, status.message, held.get(kind, now))
        elif kind in held:
            by_type[kind] = Condition(
                type=kind, status="False", reason="Resumed", last_transition_time=now
            )
    if progress.warnings:
        reason, text = [*progress.warnings.values()][-1], "; ".join(progress.warnings)
        by_type["Warning"] = _true("Warning", reason, text, held.get("Warning", now))
    else:
        by_type.pop("Warning", None)
    return list(by_type.values())


def holding(kind: str, reason: str, text: str, since: datetime) -> Condition:
    return Condition(
        type=kind, status="True", reason=reason, message=text, last_transition_time=since
    )


def _true(kind: str, reason: str, message: str, since: datetime) -> Condition:
    return holding(kind, reason, shorten(message, 2000), since)
