"""A job's phase, message and conditions, in words for people."""

from datetime import datetime

from mapreduce_operator.api.status import Condition, JobStatus, Phase
from mapreduce_operator.master.history_recorder import Journal, shorten, timestamp
from mapreduce_operator.master.job import Job
from mapreduce_operator.master.job_state import Activity, Course
from mapreduce_operator.master.platform_messages import Obstacle


def phase_of(course: Course, suspended: bool, has_workers: bool) -> Phase:
    if course.ended:
        return "Succeeded" if course.activity is Activity.SUCCEEDED else "Failed"
    if suspended:
        return "Suspended"
    return "Running" if course.job_plan or has_workers else "Pending"


def message_of(job: Job, phase: Phase, obstacles: list[Obstacle]) -> str:
    course, stage = job.course, job.stage
    if course.failure_message:
        return course.failure_message
    if phase == "Succeeded":
        return f"wrote {job.spec.locate(job.spec.output.path)}"
    if phase == "Suspended":
        return "suspended"
    if obstacles:
        return shorten("; ".join(obstacle.message for obstacle in obstacles), 2000)
    if phase == "Pending":
        return "starting workers"
    if course.activity is Activity.PLANNING_JOB:
        return "planning"
    doing = "planning"
    if stage is not None:
        doing = "mapping" if stage.maps.idle or stage.maps.running else "reducing"
        doing = "committing" if course.activity is Activity.SEALING else doing
    return f"{doing} {job.steps.name(course)}" + (f", round {course.round}" if course.round else "")


def cannot_resume(status: JobStatus, why: str, now: float) -> JobStatus:
    message, time = f"the job cannot be resumed: {why}", timestamp(now)
    failed = Condition(
        type="Failed",
        status="True",
        reason="CannotResume",
        message=message,
        last_transition_time=time,
    )
    ending = {"phase": "Failed", "message": message, "completion_time": time}
    return status.model_copy(update=ending | {"conditions": [failed], "epoch": status.epoch + 1})


class Conditions:
    def __init__(self, stored: list[Condition], journal: Journal) -> None:
        self._by_type = {condition.type: condition for condition in stored}
        self._journal = journal

    def update(
        self, course: Course, phase: Phase, message: str, obstacles: list[Obstacle]
    ) -> list[Condition]:
        self._set("Complete", "Succeeded" if phase == "Succeeded" else None, message)
        self._set("Failed", course.failure_reason if phase == "Failed" else None, message)
        self._set("Suspended", "Suspended" if phase == "Suspended" else None, message)
        self._set("Stuck", obstacles[0].reason if obstacles else None, message)
        if course.warnings:
            *_, reason = course.warnings.values()
            self._set("Warning", reason, "; ".join(course.warnings))
        return list(self._by_type.values())

    def _set(self, kind: str, reason: str | None, message: str) -> None:
        """A condition appears when it first holds, and is False from when it stops holding."""
        before = self._by_type.get(kind)
        held = before is not None and before.status == "True"
        since: datetime = timestamp(self._journal.now)
        if reason is None:
            if held:
                self._by_type[kind] = Condition(
                    type=kind, status="False", reason="Resumed", last_transition_time=since
                )
            return
        if kind != "Warning" and (before is None or not held or before.reason != reason):
            self._journal.announce(reason, message, warning=kind in ("Failed", "Stuck"))
        self._by_type[kind] = Condition(
            type=kind,
            status="True",
            reason=reason,
            message=shorten(message, 2000),
            last_transition_time=before.last_transition_time if before and held else since,
        )
