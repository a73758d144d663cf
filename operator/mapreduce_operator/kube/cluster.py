"""What all controllers share: the client, the settings, and the indexes of the cluster."""

import time

from mapreduce_operator.api.labels import JOB_UID_LABEL, WORKER_LABEL
from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.index import Index
from mapreduce_operator.kube.apiserver.lease import Lease
from mapreduce_operator.kube.apiserver.objects import (
    JOBS,
    NODES,
    PODS,
    SCHEDULES,
    Json,
    without_managed_fields,
)
from mapreduce_operator.kube.certificates import Authority
from mapreduce_operator.kube.config import Config
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.workers.pod_status import WorkerPod


class Cluster:
    def __init__(
        self, config: Config, client: AsyncClient, lease: Lease, authority: Authority
    ) -> None:
        self.config, self.client, self.lease, self.authority = config, client, lease, authority
        self.jobs = Index(JOBS, without_managed_fields)
        self.schedules = Index(SCHEDULES, without_managed_fields)
        self.nodes = Index(NODES, Node.of)
        self.pods: Index[WorkerPod] = Index(PODS, self._read_pod, f"{JOB_UID_LABEL},{WORKER_LABEL}")
        self.kubelets_heard: dict[str, float] = {}
        """When each node last reported on any worker."""
        self.nodes.listeners.append(self._forget_node)

    async def remove_pod(self, pod: WorkerPod, *, may_hand_over: bool = False) -> None:
        is_ready = any(node.name == pod.node and node.ready for node in self.nodes.all())
        grace = pod.grace_to_give(node_is_ready=is_ready, may_hand_over=may_hand_over)
        if grace is None:
            return
        left = await self.client.delete(PODS, pod.namespace, pod.name, gracePeriodSeconds=grace)
        if left and left["metadata"].get("deletionGracePeriodSeconds") and self.pods.get(pod.uid):
            self.pods.assume(left)
        else:
            self.pods.assume_deleted(pod.uid)

    def _forget_node(self, node: Node, exists: bool) -> None:
        if not exists:
            self.kubelets_heard.pop(node.name, None)

    def _read_pod(self, body: Json) -> WorkerPod:
        pod = WorkerPod.of(body)
        before = self.pods.get(pod.uid)
        if before and (before.acknowledged, before.running) != (pod.acknowledged, pod.running):
            self.kubelets_heard[pod.node] = time.monotonic()
        return pod
