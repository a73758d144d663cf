"""The ScheduledMapReduceJob: a CronJob for MapReduceJobs."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import Field, field_validator

from mapreduce.spec.base import Model, Schemaless, to_seconds
from mapreduce_operator.api.resource import Metadata
from mapreduce_operator.api.status import Condition, StatusModel

SCHEDULE_PLURAL = "scheduledmapreducejobs"

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_OFFSET = r"^([+-]?)(?:([0-9]{1,4})d)?((?:[0-9]{1,6}[hms])*)$"


def cron_fields(schedule: str) -> str:
    """Spelt so that `CronSim`, which follows Debian's cron, reads it as a CronJob would."""
    fields = MACROS.get(schedule.strip(), schedule.replace("?", "*")).split()
    if len(fields) == 5:
        fields[2] = _days(fields[2], "1-31")
        # A CronJob's week ends on Saturday, so a step never reaches a second Sunday.
        fields[4] = re.sub(r"(?i)(^|,)(0*[0-6]|[a-z]{3})/", r"\1\2-6/", _days(fields[4], "0-6"))
    return " ".join(fields)


def _days(field: str, every_day: str) -> str:
    """With a star in neither day field, either may match. A star with a step is no star."""
    stars = [term for term in field.split(",") if re.fullmatch(r"\*(/0*1)?", term)]
    return f"*,{field}" if stars else field.replace("*/", f"{every_day}/")


class TimeParam(Model):
    """A param that holds the scheduled time."""

    name: str = Field(min_length=1, max_length=253)
    """The param's name."""
    format: str = Field("%Y-%m-%dT%H:%M:%S%z", min_length=1, max_length=253)
    """A `strftime` format, applied in the schedule's time zone."""
    offset: str = Field("0s", pattern=_OFFSET, min_length=2, max_length=32)
    """Added to the time, such as `-1d` or `-1h30m`. Days are calendar days."""

    def value(self, scheduled: datetime) -> str:
        sign, days, rest = re.findall(_OFFSET, self.offset)[0]
        direction = -1 if sign == "-" else 1
        # Days move the wall clock and hours the real one: they differ when the clocks change.
        day = scheduled + direction * timedelta(days=int(days)) if days else scheduled
        moment = day.astimezone(UTC) + direction * timedelta(seconds=to_seconds(rest))
        return moment.astimezone(scheduled.tzinfo).strftime(self.format)


class TemplateMetadata(Model):
    labels: dict[str, str] | None = None
    """Labels for each job."""
    annotations: dict[str, str] | None = None
    """Annotations for each job."""


class JobTemplate(Model):
    metadata: TemplateMetadata | None = None
    """What each job is labelled with."""
    # A JobSpec is valid only with its time params, so it is checked once they are filled in.
    spec: Schemaless
    """The `spec` of a MapReduceJob."""


class ScheduleSpec(Model):
    """When to make jobs, and from what."""

    schedule: str = Field(min_length=1, max_length=253)
    """Five cron fields, or a macro such as `@daily`."""
    time_zone: str = Field("UTC", min_length=1, max_length=64)
    """An IANA name, such as `Europe/Oslo`."""
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    """While a job is unfinished: start the next anyway, make it wait, or delete the older one."""
    starting_deadline_seconds: int | None = Field(None, ge=0)
    """Skip a run that cannot start within this long of its time."""
    suspend: bool = False
    """Make no more jobs. Those that have started go on."""
    successful_jobs_history_limit: int = Field(3, ge=0)
    """How many succeeded jobs to keep."""
    failed_jobs_history_limit: int = Field(1, ge=0)
    """How many failed jobs to keep."""
    time_params: list[TimeParam] = Field([TimeParam(name="scheduledTime")], max_length=16)
    """Params that each job gets, made from its scheduled time."""
    job_template: JobTemplate
    """The job to make."""

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        fields = cron_fields(schedule)
        if len(fields.split()) != 5:
            raise ValueError(f"{schedule!r} is not five cron fields or a macro such as @daily")
        try:
            CronSim(fields, datetime.now(UTC))
        except CronSimError as error:
            raise ValueError(f"{schedule!r}: {str(error).lower()}") from None
        return schedule

    @field_validator("time_zone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not an IANA time zone") from None
        return name

    def job_spec(self, scheduled: datetime) -> dict[str, Any]:
        local = scheduled.astimezone(ZoneInfo(self.time_zone))
        times = {param.name: param.value(local) for param in self.time_params}
        spec = self.job_template.spec
        return spec | {"params": spec.get("params", {}) | times}


class ScheduleStatus(StatusModel):
    """What the schedule has done."""

    active: list[str] = Field(default_factory=list)
    """The names of its unfinished jobs."""
    last_schedule_time: datetime | None = None
    """The scheduled time of the latest job."""
    last_successful_time: datetime | None = None
    """When a job last succeeded."""
    next_schedule_time: datetime | None = None
    """When the next job is due."""
    conditions: list[Condition] = Field(default_factory=list)
    """`Stuck`, while jobs cannot be made."""


class ScheduledMapReduceJob(Model):
    """Makes MapReduceJobs on a cron schedule."""

    api_version: Literal["mapreduce.dev/v1"] = "mapreduce.dev/v1"
    kind: Literal["ScheduledMapReduceJob"] = "ScheduledMapReduceJob"
    metadata: Metadata
    spec: ScheduleSpec
    status: ScheduleStatus | None = None
