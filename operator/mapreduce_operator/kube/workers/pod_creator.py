"""Creates a job's pods, and tells a refusal that may pass from one that never will."""

import asyncio
import re
import time
from http import HTTPStatus

from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.apiserver.client import PODS, SECRETS, ApiError
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.locality.data_locations import Layout
from mapreduce_operator.kube.locality.pod_placement import Spot
from mapreduce_operator.kube.podspec.worker_pod import PodMaker
from mapreduce_operator.master.platform_messages import Obstacle

BATCH = 16
_PAUSE_AFTER_REFUSAL = 3
# A Secret that someone has deleted is made again when pods next need it.
_IDENTITY_TRUSTED_FOR = 10


class Launcher:
    def __init__(self, cluster: Cluster, maker: PodMaker) -> None:
        self._cluster, self._maker = cluster, maker
        self._numbered = 0
        self._identity_checked = self._refused_at = float("-inf")
        self.obstacle: Obstacle | None = None
        self.refusal: Obstacle | None = None

    async def ensure_identity(self) -> None:
        if time.monotonic() - self._identity_checked > _IDENTITY_TRUSTED_FOR:
            secret = self._cluster.authority.identity_of(self._maker.job)
            await self._cluster.client.ensure(SECRETS, secret)
            self._identity_checked = time.monotonic()

    async def launch(self, epoch: int, layout: Layout, spots: list[Spot], count: int) -> None:
        if self.obstacle and time.monotonic() - self._refused_at < _PAUSE_AFTER_REFUSAL:
            return
        try:
            await self.ensure_identity()
        except ApiError as error:
            self._refused(error)
            return
        batch = spots[: 1 if self.obstacle else BATCH]
        results = await asyncio.gather(*(self._create(epoch, layout, s, count) for s in batch))
        self.obstacle = None
        for failure in filter(None, results):
            self._refused(failure)

    async def _create(self, epoch: int, layout: Layout, spot: Spot, count: int) -> ApiError | None:
        # A call that fails may still have made its pod, so each one takes a new name.
        name, self._numbered = f"{epoch}-{self._numbered}", self._numbered + 1
        body = self._maker.worker(name, layout, spot, count)
        try:
            pod = await self._cluster.client.create(PODS, body)
        except ApiError as error:
            return error
        metrics.PODS_CREATED.inc()
        if pod["metadata"]["uid"] not in self._cluster.pods.items:
            self._cluster.pods.put(pod)
        return None

    def _refused(self, error: ApiError) -> None:
        self._refused_at = time.monotonic()
        # Without the pod's name, the message is the same on every try.
        cause = re.sub(r'^\w+ "[^"]*" is (forbidden|invalid): ', "", str(error))
        if is_malformed(error):
            message = f"spec.workers does not give a valid pod: {cause}"
            self.refusal = Obstacle("InvalidSpec", message)
        else:
            reason = "QuotaExceeded" if "exceeded quota" in cause else "PodRefused"
            self.obstacle = Obstacle(reason, f"a worker cannot be created: {cause}")


def is_malformed(error: ApiError) -> bool:
    """Admission policies answer with the same codes, but name no field."""
    if error.code == HTTPStatus.UNPROCESSABLE_ENTITY:
        return any(cause.get("field") for cause in error.details.get("causes", []))
    return error.code == HTTPStatus.BAD_REQUEST and "cannot be handled as a Pod" in str(error)
