"""What a schedule should do at a given time, by CronJob's rules. Nothing here does I/O."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from mapreduce_operator.api.labels import SCHEDULE_LABEL, kueue_labels, shortened
from mapreduce_operator.api.schedule import ScheduleSpec, cron_fields
from mapreduce_operator.kube.apiserver.objects import Json, owned_by
from mapreduce_operator.kube.jobs.status_writer import phase_of

TIME_ANNOTATION = "mapreduce.dev/scheduled-time"


def latest_due(spec: ScheduleSpec, after: datetime, now: datetime) -> datetime | None:
    """Of the runs that have been missed, only the last is made up for."""
    # Going backwards, the search leaves out the instant that it starts from.
    start = (now + timedelta(microseconds=1)).astimezone(ZoneInfo(spec.time_zone))
    latest = next(CronSim(cron_fields(spec.schedule), start, reverse=True), None)
    # In an hour that comes twice, a run of its first pass may be ahead by the wall clock.
    while latest and (later := next_due(spec, latest)) and later.timestamp() <= now.timestamp():
        latest = later
    return latest if latest and latest.timestamp() > after.timestamp() else None


def next_due(spec: ScheduleSpec, now: datetime) -> datetime | None:
    runs = CronSim(cron_fields(spec.schedule), now.astimezone(ZoneInfo(spec.time_zone)))
    # CronSim follows the wall clock, so in an hour that comes twice it offers runs that are past.
    return next((run for run in runs if run.timestamp() > now.timestamp()), None)


def is_too_late(spec: ScheduleSpec, due: datetime, now: datetime) -> bool:
    deadline = spec.starting_deadline_seconds
    return deadline is not None and int(now.timestamp() - due.timestamp()) > deadline


def beyond_history(spec: ScheduleSpec, jobs: list[Json]) -> list[Json]:
    limits = {
        "Succeeded": spec.successful_jobs_history_limit,
        "Failed": spec.failed_jobs_history_limit,
    }
    newest_first = sorted(
        jobs,
        key=lambda job: (job["metadata"]["creationTimestamp"], job["metadata"]["name"]),
        reverse=True,
    )
    return [
        job
        for phase, limit in limits.items()
        for job in [job for job in newest_first if phase_of(job) == phase][limit:]
    ]


def job_for(schedule: Json, spec: ScheduleSpec, due: datetime) -> Json:
    """Its name follows from its time, so that no run is made twice."""
    name = schedule["metadata"]["name"]
    given = spec.job_template.metadata.to_manifest() if spec.job_template.metadata else {}
    labels = kueue_labels(schedule) | given.get("labels", {})
    return {
        "apiVersion": schedule["apiVersion"],
        "kind": "MapReduceJob",
        "metadata": {
            "name": f"{name}-{int(due.timestamp()) // 60}",
            "namespace": schedule["metadata"]["namespace"],
            "labels": labels | {SCHEDULE_LABEL: shortened(name)},
            "annotations": given.get("annotations", {}) | {TIME_ANNOTATION: due.isoformat()},
            "ownerReferences": owned_by(schedule),
        },
        "spec": spec.job_spec(due),
    }
