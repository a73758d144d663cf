"""One job, from when the operator first sees it until it is deleted."""

import asyncio
import logging
import time
from datetime import UTC, datetime

from mapreduce.spec import JobSpec
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.events import EventRecorder
from mapreduce_operator.kube.apiserver.objects import JOBS, Json, unix_seconds
from mapreduce_operator.kube.background import keep_trying, wait_and_clear
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.jobs.cleanup import clean_up_after
from mapreduce_operator.kube.jobs.cluster_platform import ClusterPlatform
from mapreduce_operator.kube.jobs.status_writer import StatusWriter, has_ended, master_of, phase_of
from mapreduce_operator.kube.podspec.worker_pod import identity_of
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.master.conditions import holding
from mapreduce_operator.master.platform_messages import Announcement
from mapreduce_operator.service.driver import needs_master
from mapreduce_operator.service.grpc_server import MasterServer
from mapreduce_operator.service.platform import SupersededError

log = logging.getLogger(__name__)

# Two installations that serve one namespace would otherwise take a job from each other for ever.
_OTHER_INSTALLATION_QUIET_SECONDS = 120
_MOST_CRASHES = 5


def parse(job: Json) -> MapReduceJob:
    return MapReduceJob.from_manifest({key: job[key] for key in ("metadata", "spec")})


class JobController:
    def __init__(self, cluster: Cluster, server: MasterServer, job: Json) -> None:
        self._cluster, self._server, self._job = cluster, server, job
        self.identity = identity_of(job)
        self._context = {
            "object": {"namespace": self.identity.namespace, "name": job["metadata"]["name"]}
        }
        self._changed = asyncio.Event()
        self._crashes = 0
        self._had_workers = False
        self._finished_retry = -1
        """The highest `spec.retry` that is known to need no master."""
        self.platform: ClusterPlatform | None = None

    def update(self, job: Json) -> None:
        self._job = job
        self._changed.set()
        if self.platform:
            self.platform.update(job)

    def wake(self, changed_pod: WorkerPod | None = None) -> None:
        self._changed.set()
        if self.platform and (reconciler := self.platform.reconciler):
            if changed_pod:
                reconciler.observe(changed_pod)
            reconciler.wake.set()

    async def run(self) -> None:
        """Ends only by being cancelled."""
        while True:
            try:
                if self._job["spec"]["retry"] > self._finished_retry:
                    await self._run_to_end(self._job)
                else:
                    await self._remove_pods()
                    await wait_and_clear(self._changed, await self._expire())
            except SupersededError as error:
                log.info("giving up the job: %s", error, extra=self._context)
                await self._reread()
                await self._defer_to_another_installation()
            except ApiError as error:
                log.warning("will try again: %s", error, extra=self._context)
                await asyncio.sleep(1)

    async def end(self) -> None:
        """After the job's deletion."""
        await keep_trying("remove a deleted job's pods", self._remove_pods)
        steps = self._job.get("status", {}).get("steps", [])
        planned = any(step.get("map", {}).get("total") for step in steps)
        phase = phase_of(self._job)
        # A master cleans up after a failure, but keeps finished steps for a retry.
        if phase != "Succeeded" and (planned or (self._had_workers and phase != "Failed")):
            await clean_up_after(self._cluster, self._job, parse(self._job).spec)

    async def _run_to_end(self, job: Json) -> None:
        try:
            spec = parse(job).spec
        except ManifestError as error:
            await self._fail(job, "InvalidSpec", str(error))
        else:
            status = JobStatus.model_validate(job["status"]) if "status" in job else None
            if needs_master(spec, status) and not await self._drive(job, spec, status):
                return
        self._finished_retry = job["spec"]["retry"]

    async def _drive(self, job: Json, spec: JobSpec, status: JobStatus | None) -> bool:
        """False if the master crashed. The next resumes from the checkpoint."""
        try:
            self.platform = ClusterPlatform(self._cluster, job, spec, status)
            _count_ending(await self.platform.run(self._server))
            return True
        except SupersededError:
            raise
        except Exception as error:
            log.exception("the job's master crashed", extra=self._context)
            failure = f"the job's master crashed {_MOST_CRASHES} times: {error!r}"
        finally:
            self._had_workers |= bool(
                self.platform and self.platform.reconciler and self.platform.reconciler.had_workers
            )
            self.platform = None
        self._crashes += 1
        await asyncio.sleep(1)
        await self._reread()
        if self._crashes < _MOST_CRASHES:
            return False
        await self._fail(self._job, "InternalError", failure)
        return True

    async def _fail(self, job: Json, reason: str, message: str) -> None:
        """For a job that can have no master to do this."""
        if has_ended(job):
            return
        now, message = datetime.now(UTC).replace(microsecond=0), message[:8000]
        status = JobStatus.model_validate(job.get("status", {}))
        status.phase, status.message, status.completion_time = "Failed", message, now
        status.conditions = [holding("Failed", reason, message, now)]
        await StatusWriter(self._cluster, job).store(status)
        EventRecorder(self._cluster.client, job).record(Announcement(reason, message, warning=True))
        _count_ending(status)

    async def _reread(self) -> None:
        namespace, name, uid = self.identity.namespace, self.identity.name, self.identity.uid
        job = await keep_trying(
            "read a job", lambda: self._cluster.client.get(JOBS, namespace, name)
        )
        if job is not None and job["metadata"]["uid"] == uid:
            self._cluster.jobs.assume(job)
        else:
            self._cluster.jobs.assume_deleted(uid)
        # Lets a cancellation in, and keeps two racing masters from spinning.
        await asyncio.sleep(0.1)
        while not self._cluster.lease.certain:
            await asyncio.sleep(0.5)

    async def _defer_to_another_installation(self) -> None:
        ours = f"{self._cluster.authority.digest}/"
        while not master_of(self._job).startswith(ours) and not has_ended(self._job):
            before = self._job
            await asyncio.sleep(_OTHER_INSTALLATION_QUIET_SECONDS)
            if self._job == before:
                return

    async def _remove_pods(self) -> None:
        pods = self._cluster.pods.owned_by(self.identity.namespace, self.identity.uid)
        await asyncio.gather(*map(self._cluster.remove_pod, pods))

    async def _expire(self) -> float | None:
        """Delete the job if its time is up, or else say how long is left."""
        job = self._job
        ttl = job["spec"].get("ttlSecondsAfterFinished")
        if ttl is None or not has_ended(job):
            return None
        left: float = unix_seconds(job["status"]["completionTime"]) + ttl - time.time()
        if left > 0:
            return left
        # Not if the job has been retried or given longer in the meantime.
        unchanged = {key: job["metadata"][key] for key in ("uid", "resourceVersion")}
        await self._cluster.client.delete(
            JOBS, self.identity.namespace, self.identity.name, preconditions=unchanged
        )
        return None


def _count_ending(status: JobStatus) -> None:
    metrics.JOBS_ENDED.labels(status.phase).inc()
    if status.start_time and status.completion_time:
        metrics.JOB_SECONDS.observe((status.completion_time - status.start_time).total_seconds())
