"""Removes the pods of `mapreduce cp` and `cat` commands that were killed before they could."""

import asyncio
import logging
import time

from mapreduce_operator.api.labels import COPY_LABELS, COPY_START_SECONDS
from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import PODS, Json, unix_seconds

log = logging.getLogger(__name__)

_CHECK_SECONDS = 30
_SELECTORS = {
    "labelSelector": ",".join(map("=".join, COPY_LABELS.items())),
    "fieldSelector": "status.phase!=Running",
}


def is_abandoned(pod: Json, now: float) -> bool:
    phase, age = pod["status"]["phase"], now - unix_seconds(pod["metadata"]["creationTimestamp"])
    return phase in ("Succeeded", "Failed") or (phase == "Pending" and age > 2 * COPY_START_SECONDS)


async def remove_abandoned_pods(client: AsyncClient, namespaces: list[str]) -> None:
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        for namespace in namespaces or [""]:
            try:
                async for pod in client.each(PODS, namespace, **_SELECTORS):
                    if is_abandoned(pod, time.time()):
                        metadata = pod["metadata"]
                        await client.delete(PODS, metadata["namespace"], metadata["name"])
            except ApiError as error:
                log.warning("cannot remove the pods of killed copies: %s", error)
