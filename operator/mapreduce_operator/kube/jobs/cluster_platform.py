"""The `Platform` that one master runs on, from its start to its end."""

import asyncio
import re
from collections.abc import Collection
from http import HTTPStatus

from mapreduce.protocol.work import JobIdentity
from mapreduce.spec import JobSpec
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.events import EventRecorder
from mapreduce_operator.kube.apiserver.objects import JOBS, Json
from mapreduce_operator.kube.background import until_one_ends
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.jobs.plan_store import PlanStore
from mapreduce_operator.kube.jobs.status_writer import StatusWriter, has_ended
from mapreduce_operator.kube.podspec.policy import refusal
from mapreduce_operator.kube.podspec.worker_pod import identity_of
from mapreduce_operator.kube.workers.reconciler import WorkerReconciler
from mapreduce_operator.master.platform_messages import Announcement, Demand, Observation
from mapreduce_operator.service.driver import JobDriver
from mapreduce_operator.service.grpc_server import MasterServer
from mapreduce_operator.service.platform import SupersededError


class ClusterPlatform:
    def __init__(
        self, cluster: Cluster, job: Json, spec: JobSpec, status: JobStatus | None
    ) -> None:
        self._cluster, self._spec = cluster, spec
        self._generation: int = job["metadata"]["generation"]
        self._writer = StatusWriter(cluster, job)
        self._plans = PlanStore(cluster.client, job)
        self._events = EventRecorder(cluster.client, job)
        self._superseded = asyncio.Event()
        self._reported: Observation | None = None
        self.driver = JobDriver(identity_of(job), spec, status, self, cluster.config.workers.count)
        self.reconciler: WorkerReconciler | None = None
        if refused := refusal(spec, job["metadata"]["namespace"], cluster.config):
            self.driver.observe(Observation(refusal=refused))
        else:
            self.reconciler = WorkerReconciler(
                cluster, job, spec, self._report, self.driver.set_default_workers
            )

    async def run(self, server: MasterServer) -> JobStatus:
        with server.serving(self.driver, self._cluster.authority.job_secret(self.driver.job.uid)):
            driving = asyncio.create_task(self.driver.run())
            others = [asyncio.create_task(self._raise_if_superseded())]
            if self.reconciler:
                others.append(asyncio.create_task(self.reconciler.run()))
            try:
                await until_one_ends(driving, *others)
                return driving.result()
            finally:
                for task in (driving, *others):
                    task.cancel()

    def update(self, job: Json) -> None:
        if self._writer.is_superseded_in(job):
            self._superseded.set()
        if job["metadata"]["generation"] <= self._generation:
            return
        self._generation, edited = job["metadata"]["generation"], job["spec"]
        # Only these, whatever the API server let through: the policy has judged the rest.
        numbers = {name: edited["workers"].get(name) for name in ("count", "max")}
        self._spec = self._spec.model_copy(
            update={
                "suspend": edited["suspend"],
                "active_deadline_seconds": edited.get("activeDeadlineSeconds"),
                "workers": self._spec.workers.model_copy(update=numbers),
            }
        )
        self.driver.update_spec(self._spec)
        if self.reconciler:
            self.reconciler.asked = self._spec.workers
            self.reconciler.wake.set()

    async def _raise_if_superseded(self) -> None:
        await self._superseded.wait()
        raise SupersededError("another master has written the job's status")

    def _report(self, observation: Observation) -> None:
        if observation != self._reported:
            self._reported = observation
            self.driver.observe(observation)

    async def store_status(self, status: JobStatus) -> None:
        await self._writer.store(status)

    async def store_plan(self, name: str, data: bytes) -> None:
        await self._plans.store(name, data)

    async def load_plan(self, name: str) -> bytes:
        return await self._plans.load(name)

    async def drop_plans(self, keep: Collection[str]) -> None:
        # A deletion has no fence. Plans that are left here go with the job.
        if self._cluster.lease.certain:
            await self._plans.drop(keep)

    async def job_has_ended(self, job: JobIdentity) -> bool:
        # The name comes from a file that anyone could write, so it is not put into a URL unchecked.
        if not all(map(_is_a_name, (job.namespace, job.name))):
            return False
        try:
            found = await self._cluster.client.get(JOBS, job.namespace, job.name)
        except ApiError as error:
            if error.code == HTTPStatus.FORBIDDEN:
                return False
            raise
        return found is None or found["metadata"]["uid"] != job.uid or has_ended(found)

    def want_workers(self, demand: Demand) -> None:
        if self.reconciler:
            self.reconciler.follow(demand)

    def announce(self, announcement: Announcement) -> None:
        self._events.record(announcement)


def _is_a_name(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9][a-z0-9.-]*", text) is not None
