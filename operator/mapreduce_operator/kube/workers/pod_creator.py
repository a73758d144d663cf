"""Creates a job's pods, and tells a refusal that may pass from one that never will."""

import asyncio
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from http import HTTPStatus
from itertools import chain, islice, repeat

from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import PODS, SECRETS
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.locality.data_locality import DataLocality
from mapreduce_operator.kube.locality.pod_placement import (
    JobNodes,
    Placement,
    next_placements,
    required_nodes,
)
from mapreduce_operator.kube.podspec.memory import enlarged, memory_of
from mapreduce_operator.kube.podspec.worker_pod import PodBuilder
from mapreduce_operator.master.platform_messages import LargerWorkers, Obstacle
from mapreduce_operator.master.worker_kinds import WorkerKind, field_of, worker_name

AT_ONCE = 16
_PAUSE_AFTER_REFUSAL = 3
# A Secret that someone has deleted is made again when pods next need it.
_IDENTITY_TRUSTED_FOR = 10

NewPod = tuple[Placement, LargerWorkers | None]


def pods_to_create(
    nodes: JobNodes, missing: Mapping[int, int], count: int, larger: Iterable[LargerWorkers]
) -> list[NewPod]:
    """The next few. Larger workers come first, since a quota may leave room for only some."""
    output, required = nodes.locality.output_node, required_nodes(nodes, count)
    sizes = [each for each in larger for _ in range(missing[each.doublings])]
    placements = repeat(Placement(output)) if output else next_placements(nodes, [])
    ordinary = max(missing[0], sum(not nodes.pods[node] for node in required))
    pods: Iterable[NewPod] = chain(
        zip(placements, sizes, strict=False),
        zip(next_placements(nodes, required), repeat(None, ordinary), strict=False),
    )
    return list(islice(pods, AT_ONCE))


class PodCreator:
    def __init__(self, cluster: Cluster, builder: PodBuilder, kind: WorkerKind) -> None:
        self._cluster, self._builder, self._kind = cluster, builder, kind
        self.pod_spec = builder.template["spec"]
        self.memory = memory_of(builder.template)
        self._numbered = 0
        self._identity_checked = self._refused_at = float("-inf")
        self.obstacle: Obstacle | None = None
        self.refusal: Obstacle | None = None

    async def ensure_identity(self) -> None:
        if time.monotonic() - self._identity_checked > _IDENTITY_TRUSTED_FOR:
            secret = self._cluster.authority.identity_of(self._builder.job)
            await self._cluster.client.ensure(SECRETS, secret)
            self._identity_checked = time.monotonic()

    async def create(
        self, epoch: int, locality: DataLocality, pods: list[NewPod], count: int
    ) -> None:
        if self.obstacle and time.monotonic() - self._refused_at < _PAUSE_AFTER_REFUSAL:
            return
        try:
            await self.ensure_identity()
        except ApiError as error:
            self._refused(error)
            return
        tried = pods[:1] if self.obstacle else pods
        results = await asyncio.gather(
            *(self._create_one(epoch, locality, pod, count) for pod in tried)
        )
        self.obstacle = None
        for failure in filter(None, results):
            self._refused(failure)

    async def _create_one(
        self, epoch: int, locality: DataLocality, new: NewPod, count: int
    ) -> ApiError | None:
        # A call that fails may still have made its pod, so each one takes a new name.
        number, self._numbered = self._numbered, self._numbered + 1
        builder, (placement, larger) = self._builder_now(), new
        if larger:
            builder = replace(builder, template=enlarged(builder.template, larger))
        name = worker_name(epoch, number, self._kind, larger.doublings if larger else 0)
        body = builder.worker(name, locality, placement, count)
        try:
            pod = await self._cluster.client.create(PODS, body)
        except ApiError as error:
            return error
        metrics.PODS_CREATED.inc()
        self._cluster.pods.assume_created(pod)
        return None

    def _builder_now(self) -> PodBuilder:
        """The job may have been labelled for another queue."""
        job = self._cluster.jobs.get(self._builder.job["metadata"]["uid"])
        return replace(self._builder, job=job) if job else self._builder

    def _refused(self, error: ApiError) -> None:
        self._refused_at = time.monotonic()
        # Without the pod's name, the message is the same on every try.
        cause = re.sub(r'^\w+ "[^"]*" is (forbidden|invalid): ', "", str(error))
        if is_malformed(error):
            message = f"{field_of(self._kind)} does not give a valid pod: {cause}"
            self.refusal = Obstacle("InvalidSpec", message)
        else:
            reason = "QuotaExceeded" if "exceeded quota" in cause else "PodRefused"
            self.obstacle = Obstacle(reason, f"a worker cannot be created: {cause}")


def is_malformed(error: ApiError) -> bool:
    """Admission policies answer with the same codes, but name no field."""
    if error.code == HTTPStatus.UNPROCESSABLE_ENTITY:
        return any(cause.get("field") for cause in error.details.get("causes", []))
    return error.code == HTTPStatus.BAD_REQUEST and "cannot be handled as a Pod" in str(error)
