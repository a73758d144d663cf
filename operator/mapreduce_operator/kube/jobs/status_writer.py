"""The one writer of a job's status, and the fence that keeps an old master from writing it.

kopf's status patches name no `resourceVersion`, so they could not be fenced.
"""

import secrets
from http import HTTPStatus

from mapreduce_operator.api.labels import JOB_UID_LABEL
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import JOBS, Json
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.service.platform import StatusTooLargeError, SupersededError

# etcd's refusals reach the client as a plain 500.
_TOO_LARGE = ("request is too large", "larger than max")
_RACES_WITH_EDITS = 5


class StatusWriter:
    def __init__(self, cluster: Cluster, job: Json) -> None:
        self._client = cluster.client
        self._metadata: Json = dict(job["metadata"])
        self._inherited = job.get("status")
        # Two masters that resume one checkpoint choose the same epoch, so it cannot name a writer.
        self._name = f"{cluster.authority.digest}/{cluster.config.pod}/{secrets.token_hex(4)}"

    async def store(self, status: JobStatus) -> None:
        selector = f"{JOB_UID_LABEL}={self._metadata['uid']}"
        stored = status.to_manifest() | {"master": self._name, "selector": selector}
        for _ in range(_RACES_WITH_EDITS):
            try:
                with metrics.STATUS_SECONDS.time():
                    version = await self._client.replace_status(JOBS, self._metadata, stored)
            except ApiError as error:
                if error.code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or any(
                    sign in str(error) for sign in _TOO_LARGE
                ):
                    raise StatusTooLargeError(str(error)) from None
                if error.code not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    raise
                await self._catch_up()
            else:
                self._metadata["resourceVersion"] = version
                return
        raise ApiError(HTTPStatus.CONFLICT, "the job is being edited faster than it can be read")

    def is_superseded_in(self, job: Json) -> bool:
        """Whether a master that came after this one wrote what a watch has delivered."""
        epoch: int = job.get("status", {}).get("epoch", 0)
        inherited: int = (self._inherited or {}).get("epoch", 0)
        return master_of(job) != self._name and epoch > inherited

    async def _catch_up(self) -> None:
        """Step over a change to the job, unless it was another master's."""
        job = await self._client.get(JOBS, self._metadata["namespace"], self._metadata["name"])
        if job is None or job["metadata"]["uid"] != self._metadata["uid"]:
            raise SupersededError("the job was deleted")
        if master_of(job) != self._name and job.get("status") != self._inherited:
            raise SupersededError(f"the job's master is now {master_of(job)}")
        self._metadata["resourceVersion"] = job["metadata"]["resourceVersion"]


def master_of(job: Json) -> str:
    return str(job.get("status", {}).get("master", ""))


def phase_of(job: Json) -> str:
    return str(job.get("status", {}).get("phase", "Pending"))


def has_ended(job: Json) -> bool:
    return phase_of(job) in ("Succeeded", "Failed")
