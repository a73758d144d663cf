"""Makes the jobs of each ScheduledMapReduceJob, and removes the old ones."""

import asyncio
import logging
from datetime import UTC, datetime
from http import HTTPStatus

from pydantic import ValidationError

from mapreduce_operator.api.resource import ManifestError, MapReduceJob, describe
from mapreduce_operator.api.schedule import ScheduleSpec, ScheduleStatus
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.events import EventRecorder
from mapreduce_operator.kube.apiserver.objects import JOBS, SCHEDULES, Json, owner_uid
from mapreduce_operator.kube.background import spawn, wait_and_clear
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.jobs.status_writer import has_ended, phase_of
from mapreduce_operator.kube.schedules import due_times
from mapreduce_operator.master.conditions import holding
from mapreduce_operator.master.platform_messages import Announcement, Obstacle

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
# The event loop's clock does not follow a wall clock that is set.
_LONGEST_SLEEP = 60


class ScheduleDispatcher:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._controllers: dict[str, tuple[_ScheduleController, asyncio.Task[None]]] = {}
        self._cluster.schedules.listeners.append(self._on_schedule)
        self._cluster.jobs.listeners.append(self._on_job)
        for schedule in self._cluster.schedules.all():
            self._on_schedule(schedule, True)

    def _on_schedule(self, schedule: Json, exists: bool) -> None:
        uid = schedule["metadata"]["uid"]
        if not exists or "deletionTimestamp" in schedule["metadata"]:
            if uid in self._controllers:
                self._controllers.pop(uid)[1].cancel()
        elif uid in self._controllers:
            self._controllers[uid][0].wake.set()
        else:
            controller = _ScheduleController(self._cluster, schedule)
            self._controllers[uid] = controller, spawn(controller.run())

    def _on_job(self, job: Json, exists: bool) -> None:
        if owner_uid(job) in self._controllers and (has_ended(job) or not exists):
            self._controllers[owner_uid(job)][0].wake.set()


class _ScheduleController:
    def __init__(self, cluster: Cluster, schedule: Json) -> None:
        self._cluster = cluster
        self._uid, self._namespace = schedule["metadata"]["uid"], schedule["metadata"]["namespace"]
        self._events = EventRecorder(cluster.client, schedule)
        self._last_made: datetime | None = None
        """Ahead of the stored status, which a watch delivers later."""
        self._last_announcement: Announcement | None = None
        self.wake = asyncio.Event()

    async def run(self) -> None:
        while True:
            pause: float = _RETRY_SECONDS
            try:
                schedule = self._cluster.schedules.get(self._uid)
                if schedule and self._cluster.lease.certain:
                    pause = await self._reconcile(schedule)
            except ApiError as error:
                if error.code != HTTPStatus.CONFLICT:
                    log.warning("cannot look after a schedule in %s: %s", self._namespace, error)
            await wait_and_clear(self.wake, min(pause, _LONGEST_SLEEP))

    async def _reconcile(self, schedule: Json) -> float:
        """Returns the time until there is next something to do."""
        now = datetime.now(UTC)
        stored = ScheduleStatus.model_validate(schedule.get("status", {}))
        status = stored.model_copy(update={"next_schedule_time": None})
        status.last_schedule_time = _latest(stored.last_schedule_time, self._last_made)
        succeeded = [job for job in self._jobs() if phase_of(job) == "Succeeded"]
        ends = (datetime.fromisoformat(job["status"]["completionTime"]) for job in succeeded)
        status.last_successful_time = _latest(stored.last_successful_time, *ends)
        obstacle = None
        try:
            spec = ScheduleSpec.model_validate(schedule["spec"], by_name=False)
            MapReduceJob.from_manifest(due_times.job_for(schedule, spec, now))
            for job in due_times.beyond_history(spec, self._jobs()):
                await self._delete(job)
            if not spec.suspend:
                status.next_schedule_time = due_times.next_due(spec, now)
                await self._start_if_due(schedule, spec, status, now)
        except ValidationError as error:
            obstacle = Obstacle("InvalidSpec", _fields_under("spec.", describe(error)))
        except ManifestError as error:
            obstacle = Obstacle("InvalidSpec", _fields_under("spec.jobTemplate.", str(error)))
        except ApiError as error:
            obstacle = Obstacle("JobRefused", str(error))
        unfinished = (job["metadata"]["name"] for job in self._jobs() if not has_ended(job))
        status.active = sorted(unfinished)
        self._set_condition(obstacle, status, now)
        if status.next_schedule_time:
            status.next_schedule_time = status.next_schedule_time.astimezone(UTC)
        if status != stored:
            client = self._cluster.client
            await client.replace_status(SCHEDULES, schedule["metadata"], status.to_manifest())
        if obstacle and obstacle.reason == "JobRefused":
            return _RETRY_SECONDS
        if status.next_schedule_time is None:
            return _LONGEST_SLEEP
        return (status.next_schedule_time - datetime.now(UTC)).total_seconds()

    async def _start_if_due(
        self, schedule: Json, spec: ScheduleSpec, status: ScheduleStatus, now: datetime
    ) -> None:
        created = datetime.fromisoformat(schedule["metadata"]["creationTimestamp"])
        due = due_times.latest_due(spec, status.last_schedule_time or created, now)
        if due is None:
            return
        job = due_times.job_for(schedule, spec, due)
        name = job["metadata"]["name"]
        others = [j for j in self._jobs() if not has_ended(j) and j["metadata"]["name"] != name]
        if due_times.is_too_late(spec, due, now):
            self._record_once(
                Announcement("Missed", f"it is too late to start the run of {due}", warning=True)
            )
            return
        if others and spec.concurrency_policy == "Forbid":
            self._record_once(
                Announcement("Waiting", f"the run of {due} waits for an unfinished job")
            )
            return
        if spec.concurrency_policy == "Replace":
            for other in others:
                await self._delete(other)
        try:
            made = await self._cluster.client.create(JOBS, job)
            self._cluster.jobs.assume_created(made)
            self._record_once(Announcement("Created", f"created the job {name}"))
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT:
                raise
        status.last_schedule_time = self._last_made = due.astimezone(UTC)

    def _jobs(self) -> list[Json]:
        jobs = self._cluster.jobs.owned_by(self._namespace, self._uid)
        return [job for job in jobs if "deletionTimestamp" not in job["metadata"]]

    async def _delete(self, job: Json) -> None:
        name, uid = job["metadata"]["name"], job["metadata"]["uid"]
        await self._cluster.client.delete(JOBS, self._namespace, name, preconditions={"uid": uid})
        self._record_once(Announcement("Deleted", f"deleted the job {name}"))

    def _set_condition(
        self, obstacle: Obstacle | None, status: ScheduleStatus, now: datetime
    ) -> None:
        if obstacle is None:
            status.conditions = []
            return
        since = status.conditions[0].last_transition_time if status.conditions else now
        since = since.replace(microsecond=0)
        status.conditions = [holding("Stuck", obstacle.reason, obstacle.message, since)]
        self._record_once(Announcement(obstacle.reason, obstacle.message, warning=True))

    def _record_once(self, announcement: Announcement) -> None:
        if announcement != self._last_announcement:
            self._last_announcement = announcement
            self._events.record(announcement)


def _latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


def _fields_under(prefix: str, faults: str) -> str:
    return "\n".join(prefix + line for line in faults.splitlines())
