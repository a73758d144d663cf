"""What a pod's status says about the worker in it."""

from dataclasses import dataclass

import msgspec

from mapreduce.protocol.settings import GRACE_SECONDS
from mapreduce_operator.api.labels import QUEUE_LABEL, WORKER_CONTAINER, WORKER_LABEL
from mapreduce_operator.kube.apiserver.objects import Json, owner_uid, unix_seconds
from mapreduce_operator.kube.locality.pod_placement import Placement
from mapreduce_operator.kube.podspec.worker_pod import PLACEMENT_ANNOTATION
from mapreduce_operator.master.platform_messages import Obstacle
from mapreduce_operator.master.worker_kinds import doublings_of

_STARTING_REASONS = ("ContainerCreating", "PodInitializing")
# The kubelet goes back and forth between these, and the job's message should not.
_PULL_REASONS = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_LONGEST_ENDING = 2000
_SHORT_GRACE_SECONDS = 5
_OUT_OF_MEMORY = "ran out of memory (OOMKilled)"
_LOW_MEMORY = "low on resource: memory"


@dataclass(frozen=True)
class WorkerPod:
    uid: str
    namespace: str
    name: str
    job_uid: str
    worker: str
    placement: Placement
    node: str = ""
    acknowledged: bool = False
    """Its node's kubelet has reported on it."""
    running: bool = False
    deleting: bool = False
    has_notice: bool = False
    """It was deleted with a grace period, in which a running worker hands over its work."""
    grace_seconds: int = 0
    """What its deletion gave it, or would give it."""
    ending: str = ""
    """How it ended, if it has."""
    evicted: bool = False
    """It was taken away, through no fault of the job's."""
    overused: bool = False
    """It was evicted for what the worker used."""
    out_of_memory: bool = False
    lifetime: float | None = None
    """How long the worker ran, if it ended by itself and was not deleted or evicted."""
    queue: str = ""
    """What it waits in while it has scheduling gates, in words."""
    unschedulable: str = ""
    start_error: Obstacle | None = None
    """Why a container cannot start."""

    @classmethod
    def of(cls, body: Json) -> "WorkerPod":
        metadata, status = body["metadata"], body.get("status", {})
        conditions = {each["type"]: each for each in status.get("conditions", [])}
        containers = [
            *status.get("initContainerStatuses", []),
            *status.get("containerStatuses", []),
        ]
        states = {each["name"]: each.get("state", {}) for each in containers}
        scheduled = conditions.get("PodScheduled", {})
        # A pod keeps this reason from when its gates are lifted until the scheduler gets to it.
        tried = scheduled.get("reason") not in (None, "", "SchedulingGated")
        # The second is how Kueue marks a pod that it pre-empts.
        disruption = conditions.get("DisruptionTarget") or conditions.get("TerminationTarget", {})
        ending, lifetime = _ending(body, disruption, states)
        placement = metadata.get("annotations", {}).get(PLACEMENT_ANNOTATION, "{}")
        try:
            placed = msgspec.json.decode(placement, type=Placement)
        except msgspec.DecodeError:
            # Anyone can label a pod as a worker, and that must not stop the watch.
            placed = Placement()
        node, overused = body["spec"].get("nodeName", ""), _used_too_much(status, disruption)
        running = "running" in states.get(WORKER_CONTAINER, {})
        has_notice = bool(metadata.get("deletionGracePeriodSeconds"))
        if has_notice and running and status.get("phase") == "Running":
            ending = ""
        if node in placed.excluded:
            ending, lifetime = f"was placed on {node}, which it had to keep off", None
        return cls(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            job_uid=owner_uid(body),
            worker=metadata.get("labels", {}).get(WORKER_LABEL, ""),
            placement=placed,
            node=node,
            acknowledged="startTime" in status,
            running=running,
            deleting="deletionTimestamp" in metadata,
            has_notice=has_notice,
            grace_seconds=metadata.get(
                "deletionGracePeriodSeconds", body["spec"].get("terminationGracePeriodSeconds", 0)
            ),
            ending=ending[:_LONGEST_ENDING],
            evicted=bool(ending) and lifetime is None and not overused,
            overused=overused,
            out_of_memory=ending == _OUT_OF_MEMORY
            or (overused and _LOW_MEMORY in status.get("message", "")),
            lifetime=lifetime,
            queue=_queue(body),
            unschedulable=scheduled.get("message", "") if tried else "",
            start_error=next(filter(None, map(_start_error, containers)), None),
        )

    def grace_to_give(self, *, node_is_ready: bool, may_hand_over: bool) -> int | None:
        """The grace period to delete it with. None if it only has to be waited for."""
        # Only its kubelet can finish a graceful deletion. Names are never reused, so it is safe
        # to free a lost node's pod, with its quota and its volumes, without waiting for that.
        if self.deleting and not node_is_ready:
            return 0
        # The default is for a hand-over. A sidecar that ignores SIGTERM would use all of it, and
        # so would a worker that has yet to load its libraries.
        if self.grace_seconds == GRACE_SECONDS and not may_hand_over:
            return _SHORT_GRACE_SECONDS
        return None if self.deleting else self.grace_seconds

    @property
    def target_node(self) -> str:
        """The node that it is on, or is meant for."""
        return self.node or self.placement.node or self.placement.preferred or ""

    @property
    def doublings(self) -> int:
        return doublings_of(self.worker)

    @property
    def epoch(self) -> int:
        prefix = self.worker.partition("-")[0]
        return int(prefix) if prefix.isdecimal() else 0


def _queue(body: Json) -> str:
    gates = [gate["name"] for gate in body["spec"].get("schedulingGates", [])]
    if not gates:
        return ""
    queue = body["metadata"].get("labels", {}).get(QUEUE_LABEL)
    return f"the queue {queue}" if queue else f"the scheduling gate {gates[0]}"


def _ending(body: Json, disruption: Json, states: dict[str, Json]) -> tuple[str, float | None]:
    status = body.get("status", {})
    deleting = "deletionTimestamp" in body["metadata"]
    if disruption.get("status") == "True" and (deleting or status.get("phase") == "Failed"):
        return f"was evicted: {disruption.get('message') or disruption['reason']}", None
    if deleting:
        return "was deleted", None
    if status.get("reason") == "Evicted":
        return f"was evicted: {status.get('message', '')}", None
    if ended := states.get(WORKER_CONTAINER, {}).get("terminated"):
        started, finished = ended.get("startedAt"), ended.get("finishedAt")
        ran = started and finished and ended.get("reason") != "StartError"
        return _exit(ended), unix_seconds(finished) - unix_seconds(started) if ran else 0
    if status.get("phase") in ("Failed", "Succeeded"):
        for name, state in states.items():
            if state.get("terminated", {}).get("exitCode"):
                return f"failed: its container {name} {_exit(state['terminated'])}", 0
        return f"ended: {status.get('reason', '')}: {status.get('message', '')}", 0
    return "", None


def _used_too_much(status: Json, disruption: Json) -> bool:
    """The kubelet evicted the pod for what the worker used, which would happen again.

    It sets no `DisruptionTarget` on a pod that is over its own limits. When the node runs short,
    it names each container that is over its request.
    """
    named = f"Container {WORKER_CONTAINER} was using" in status.get("message", "")
    return status.get("reason") == "Evicted" and (named or disruption.get("status") != "True")


def _exit(terminated: Json) -> str:
    # Under cgroup v1, a container that outlived the kill of one process has this reason too.
    if terminated.get("reason") == "OOMKilled" and terminated.get("exitCode") != 0:
        return _OUT_OF_MEMORY
    last_lines = "\n".join(terminated.get("message", "").strip().splitlines()[-5:])
    return f"exited with code {terminated['exitCode']}" + (f": {last_lines}" if last_lines else "")


def _start_error(container: Json) -> Obstacle | None:
    waiting = container.get("state", {}).get("waiting", {})
    reason, message = waiting.get("reason"), waiting.get("message", "")
    if not reason or reason in _STARTING_REASONS:
        return None
    if reason in _PULL_REASONS:
        cause = message.rpartition("ErrImagePull: ")[2]
        return Obstacle("ImagePullFailed", f"cannot pull the image {container['image']}: {cause}")
    return Obstacle(reason, f"the container {container['name']} cannot start: {message}")
