"""A job's pods over time: how long each has been as it is, and which should go. No I/O."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from mapreduce.protocol.control import OUTDATED
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.locality.data_locality import DataLocality
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.locality.pod_placement import JobNodes, can_spare
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.start_backoff import STEADY_SECONDS, StartBackoff
from mapreduce_operator.master.platform_messages import Demand, Obstacle, Queued
from mapreduce_operator.master.worker_kinds import WorkerKind, kind_of

# Pods pass through these states on their way up. Only staying in one means something.
GRACE_SECONDS = 3
# A kubelet reports on a new pod within a second, long before Kubernetes would miss the node. One
# that is merely busy still reports on other pods.
KUBELET_SILENCE_SECONDS = 10
_LONGEST_SILENCE = 160
_ENDINGS_KEPT = 4096


def _state(pod: WorkerPod) -> str:
    if pod.running:
        return "running"
    if pod.queue:
        return "queued"
    return "starting" if pod.acknowledged else "scheduled" if pod.node else "unscheduled"


class PodTracker:
    def __init__(self, kubelets_heard: Mapping[str, float]) -> None:
        self._kubelets_heard = kubelets_heard
        self.backoff = StartBackoff()
        self.live: list[WorkerPod] = []
        """Neither ended, dismissed nor leaving."""
        self.leaving: list[WorkerPod] = []
        self.asked_to_leave: Collection[str] = ()
        self.kind_can_start = False
        self.unwanted: list[WorkerPod] = []
        self.endings: dict[str, WorkerPod] = {}
        """Each worker's pod, as it was when it was first seen to have ended."""
        self.outdated: dict[int, Obstacle] = {}
        """By epoch, since a retry may bring another image."""
        self._now = 0.0
        self._first_seen: dict[str, float] = {}
        self._since: dict[tuple[str, str], float] = {}
        self._patience = KUBELET_SILENCE_SECONDS
        """With a new pod's kubelet. It doubles when it runs out, since all may just be slow."""
        self._patience_with: dict[str, int] = {}
        self._full: set[str] = set()
        self._found_no_room = self._excluded_had_room = False

    def observe(self, pod: WorkerPod, dismissed: Collection[str], now: float) -> None:
        """Called with every version of a pod, since one that is deleted may not be seen again."""
        created = self._first_seen.get(pod.uid, now)
        self._excluded_had_room |= pod.node in pod.placement.excluded
        if pod.ending and pod.worker not in self.endings:
            self.endings[pod.worker] = pod
            if len(self.endings) > _ENDINGS_KEPT:
                del self.endings[next(iter(self.endings))]
            if (start := pod.ending.find(OUTDATED)) >= 0:
                self.outdated[pod.epoch] = Obstacle("WorkerVersion", pod.ending[start:])
            told_to_exit = pod.worker in self.asked_to_leave or (
                pod.worker in dismissed and pod.ending.startswith("exited with code 0")
            )
            had_started = told_to_exit or (pod.out_of_memory and self.kind_can_start)
            if pod.lifetime is not None and pod.lifetime < STEADY_SECONDS and not had_started:
                self.backoff.failed_to_start(created, now, f"{pod.name} {pod.ending}")

    def update(self, pods: list[WorkerPod], dismissed: Collection[str], now: float) -> None:
        self._now = now
        self._first_seen = {pod.uid: self._first_seen.get(pod.uid, now) for pod in pods}
        self._patience_with = {
            pod.uid: self._patience_with.get(pod.uid, self._patience) for pod in pods
        }
        states = [(pod.uid, _state(pod)) for pod in pods]
        self._since = {state: self._since.get(state, now) for state in states}
        self.live, self.leaving, self.unwanted = [], [], []
        for pod in pods:
            self.observe(pod, dismissed, now)
            over = pod.worker in self.endings or pod.worker in dismissed
            is_leaving = pod.has_notice or pod.worker in self.asked_to_leave
            (self.unwanted if over else self.leaving if is_leaving else self.live).append(pod)
            if pod.running and not over and self.age(pod) >= STEADY_SECONDS:
                self.backoff.ran_steadily(self._first_seen[pod.uid])
            if self._is_on_a_silent_node(pod):
                doubled = min(_LONGEST_SILENCE, 2 * self._patience_with[pod.uid])
                self._patience = max(self._patience, doubled)

    def room(self, wanted: int, kind: WorkerKind) -> int:
        """How many more pods may exist. Those that are being deleted count, so none pile up.

        One that was only asked to leave does not: it may be waiting for a new worker.
        """
        pods = self.live + [pod for pod in self.leaving if pod.has_notice] + self.unwanted
        return max(0, 2 * wanted + 2 - sum(kind_of(pod.worker) == kind for pod in pods))

    def forget_full_nodes(self) -> None:
        """A pod of another kind may fit where the last ones did not."""
        self._full.clear()
        self._found_no_room = self._excluded_had_room = False

    def age(self, pod: WorkerPod) -> float:
        """How long it has been in its present state."""
        return self._now - self._since[pod.uid, _state(pod)]

    @property
    def waiting(self) -> list[WorkerPod]:
        return [pod for pod in self.live if not pod.running]

    @property
    def queued(self) -> Queued:
        pods = [pod for pod in self.live if pod.queue]
        admitted = {pod.target_node for pod in self.live if not pod.queue}
        return Queued(
            frozenset(pod.worker for pod in pods),
            frozenset(pod.placement.node for pod in pods if pod.placement.node) - admitted,
            min((pod.queue for pod in pods), default=""),
        )

    def job_nodes(
        self, locality: DataLocality, all_nodes: Collection[Node], pod_spec: Json, demand: Demand
    ) -> JobNodes:
        silent = {pod.node for pod in self.live + self.unwanted if self._is_on_a_silent_node(pod)}
        usable = {node.name for node in all_nodes if node.takes_pods and node.accepts(pod_spec)}
        self._full |= usable & {pod.placement.node for pod in self.unschedulable()}
        room = usable - silent - demand.avoided_nodes - self._full
        self._found_no_room |= any(self._needs_new_node(pod, room) for pod in self.unschedulable())
        return JobNodes(
            locality,
            pods=Counter(pod.target_node for pod in self.live if pod.target_node),
            serving=frozenset(pod.node for pod in self.live + self.leaving if pod.running),
            usable=frozenset(usable - silent),
            avoided=demand.avoided_nodes | silent,
            full=frozenset(self._full),
            input_bytes=demand.input_bytes_by_node,
            needs_new_nodes=self._found_no_room and not self._excluded_had_room,
        )

    def misplaced(self, nodes: JobNodes, required: Collection[str]) -> Iterator[WorkerPod]:
        """Pods that have not started, and whose replacements would do better."""
        pods, data_nodes = nodes.pods.copy(), nodes.locality.data_nodes
        better = nodes.usable - nodes.avoided - nodes.full
        for pod in self.waiting:
            if pod.target_node in required and pods[pod.target_node] == 1:
                continue
            placement = pod.placement
            if pod.doublings and nodes.locality.output_node:
                continue
            is_bound = bool(pod.node or placement.node)
            needlessly_excluded = placement.excluded - data_nodes - nodes.avoided
            blocked = pod.unschedulable and (placement.node in nodes.full or needlessly_excluded)
            can_move = better and (blocked or (is_bound and pod.target_node not in nodes.usable))
            hidden = pod.unschedulable and self._needs_new_node(pod, better)
            if can_move or (hidden and nodes.needs_new_nodes):
                pods[pod.target_node] -= 1
                yield pod

    def missing(self, counts: Mapping[int, int]) -> Counter[int]:
        """For each size, by its doublings. Below zero if there are too many."""
        missing = Counter(counts)
        missing.subtract(pod.doublings for pod in self.live)
        return missing

    def surplus(
        self, counts: Mapping[int, int], nodes: JobNodes, required: Collection[str]
    ) -> list[WorkerPod]:
        """Pods beyond `counts` that have no node yet, the newest first."""
        pods, missing, found = nodes.pods.copy(), self.missing(counts), []
        for pod in sorted(self.waiting, key=self.age):
            is_required = pod.target_node in required and pods[pod.target_node] == 1
            if missing[pod.doublings] < 0 and not (pod.node or (is_required and not pod.doublings)):
                pods[pod.target_node] -= 1
                missing[pod.doublings] += 1
                found.append(pod)
        return found

    def down_nodes(self, nodes: JobNodes, required: Collection[str]) -> frozenset[str]:
        blocked = {pod.placement.node for pod in self.unschedulable()}
        awaited = nodes.usable.intersection(required) - blocked
        return nodes.locality.data_nodes - awaited - nodes.serving

    def obstacles(self, nodes: JobNodes) -> Iterator[Obstacle]:
        if dying := self.backoff.obstacle:
            yield dying
        unschedulable = {pod.uid for pod in self.unschedulable()}
        unusable = nodes.locality.data_nodes - nodes.usable - nodes.serving
        for pod in self.waiting:
            if pod.start_error:
                yield pod.start_error
            elif pod.target_node in unusable:
                if not can_spare(nodes.locality, unusable):
                    yield _node_unavailable(nodes.locality, pod.target_node)
            elif _state(pod) == "scheduled" and pod.node not in nodes.usable:
                yield Obstacle("NodeUnavailable", f"the node {pod.node} does not start its pods")
            elif pod.uid in unschedulable:
                yield Obstacle("Unschedulable", f"a worker cannot be placed: {pod.unschedulable}")

    def _needs_new_node(self, pod: WorkerPod, nodes_with_room: Collection[str]) -> bool:
        """It could run on a new node, but Karpenter passes over a pod that names nodes."""
        placement = pod.placement
        if placement.node:
            is_extra = sum(each.target_node == placement.node for each in self.live) > 1
            return is_extra and placement.node in self._full and not nodes_with_room
        return placement.names_nodes and bool(placement.excluded or placement.preferred)

    def _is_on_a_silent_node(self, pod: WorkerPod) -> bool:
        quiet = self._now - self._kubelets_heard.get(pod.node, float("-inf"))
        patience = self._patience_with[pod.uid]
        return _state(pod) == "scheduled" and min(self.age(pod), quiet) >= patience

    def unschedulable(self) -> list[WorkerPod]:
        if any(pod.has_notice for pod in self.leaving):
            return []  # They may only be waiting for its room.
        return [pod for pod in self.live if pod.unschedulable and self.age(pod) >= GRACE_SECONDS]


def _node_unavailable(locality: DataLocality, node: str) -> Obstacle:
    held = ", ".join(each.title for each in locality.local_data if node in each.nodes)
    return Obstacle(
        "NodeUnavailable",
        f"the node {node}, which holds {held}, is missing, down, cordoned or not one that the "
        "workers' template allows",
    )
