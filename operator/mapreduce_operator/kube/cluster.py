"""What every job's session shares: the client, the settings, and the mirrors of the cluster."""

import time
from collections import defaultdict

from mapreduce_operator.api.labels import JOB_UID_LABEL, WORKER_LABEL
from mapreduce_operator.kube.apiserver.client import JOBS, NODES, PODS, SCHEDULES, Client
from mapreduce_operator.kube.apiserver.lease import Lease
from mapreduce_operator.kube.apiserver.mirror import Mirror, whole
from mapreduce_operator.kube.certificates import Authority
from mapreduce_operator.kube.config import Config
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.workers.pod_status import WorkerPod


class Cluster:
    def __init__(self, config: Config, client: Client, lease: Lease, authority: Authority) -> None:
        self.config, self.client, self.lease, self.authority = config, client, lease, authority
        self.jobs = Mirror(JOBS, whole)
        self.schedules = Mirror(SCHEDULES, whole)
        self.nodes = Mirror(NODES, Node.of)
        self.pods = Mirror(PODS, WorkerPod.of, f"{JOB_UID_LABEL},{WORKER_LABEL}")
        self.pods.listeners.append(self._index)
        # By namespace too: a pod anywhere may claim any owner.
        self._pods_by_job: dict[tuple[str, str], dict[str, WorkerPod]] = defaultdict(dict)
        self.kubelets_heard: dict[str, float] = {}
        """When each node last reported on any worker."""
        self.nodes.listeners.append(self._forget_node)

    def pods_of(self, namespace: str, job_uid: str) -> list[WorkerPod]:
        return list(self._pods_by_job.get((namespace, job_uid), {}).values())

    def node_is_lost(self, name: str) -> bool:
        return not any(node.name == name and node.ready for node in self.nodes.items.values())

    def must_remove(self, pod: WorkerPod) -> bool:
        """Whether asking for an unwanted pod's deletion would do anything."""
        return not pod.deleting or self.node_is_lost(pod.node)

    async def remove_pod(self, pod: WorkerPod) -> None:
        # Only its kubelet can finish a graceful deletion. Names are never reused, so it is safe
        # to free a lost node's pod, with its quota and its volumes, without waiting for that.
        force = {"gracePeriodSeconds": 0} if pod.deleting else {}
        left = await self.client.delete(PODS, pod.namespace, pod.name, **force)
        if (
            left
            and pod.uid in self.pods.items
            and left["metadata"].get("deletionGracePeriodSeconds")
        ):
            self.pods.put(left)
        else:
            self.pods.remove(pod.uid)

    def _forget_node(self, node: Node, exists: bool) -> None:
        if not exists:
            self.kubelets_heard.pop(node.name, None)

    def _index(self, pod: WorkerPod, exists: bool) -> None:
        job = pod.namespace, pod.job_uid
        before = self._pods_by_job[job].get(pod.uid)
        if before and (before.acknowledged, before.running) != (pod.acknowledged, pod.running):
            self.kubelets_heard[pod.node] = time.monotonic()
        self._pods_by_job[job][pod.uid] = pod
        if not exists:
            del self._pods_by_job[job][pod.uid]
            if not self._pods_by_job[job]:
                del self._pods_by_job[job]
