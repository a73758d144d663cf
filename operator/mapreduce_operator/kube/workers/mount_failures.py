"""Why a pod on a node does not start, when only an Event says so: a volume, or the network."""

import time

from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.objects import EVENTS
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.master.platform_messages import Obstacle

_ASK_EVERY = 3


class MountFailures:
    def __init__(self, client: AsyncClient) -> None:
        self._client = client
        self._asked = float("-inf")
        self._found: dict[str, Obstacle] = {}

    def of(self, pods: list[WorkerPod]) -> list[Obstacle]:
        return [
            self._found[pod.uid] for pod in pods if pod.uid in self._found and not pod.start_error
        ]

    async def refresh(self, slow: list[WorkerPod]) -> None:
        """Asks about one pod. The others are much the same, and get their turn when it starts."""
        if not slow or time.monotonic() - self._asked < _ASK_EVERY:
            return
        self._asked, pod = time.monotonic(), slow[0]
        selector = f"involvedObject.uid={pod.uid}"
        events = [
            event
            async for event in self._client.each(EVENTS, pod.namespace, fieldSelector=selector)
            if event.get("lastTimestamp") and not event.get("reason", "").startswith("FailedSched")
        ]
        last = max(events, key=lambda e: (e["lastTimestamp"], e["type"] == "Warning"), default={})
        self._found = {}
        if last.get("type") == "Warning":
            message = f"a worker cannot start: {last.get('message', '')}"
            self._found[pod.uid] = Obstacle(last["reason"], message)
