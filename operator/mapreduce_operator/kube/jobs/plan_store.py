"""A job's plans, in immutable ConfigMaps that the job owns."""

import base64
import itertools
from collections.abc import Collection

from mapreduce_operator.api.labels import JOB_UID_LABEL, PLAN_LABEL
from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.objects import CONFIG_MAPS, Json, owned_by
from mapreduce_operator.service.platform import PlanMissingError

PLAN_PREFIX = "mapreduce-plan-"
# A ConfigMap holds 1 MiB.
_CHUNK_BYTES = 1000 * 1024


class PlanStore:
    def __init__(self, client: AsyncClient, job: Json) -> None:
        self._client = client
        self._namespace: str = job["metadata"]["namespace"]
        self._uid: str = job["metadata"]["uid"]
        self._owners = owned_by(job)

    async def store(self, name: str, data: bytes) -> None:
        starts = range(0, len(data) or 1, _CHUNK_BYTES)
        for index, start in enumerate(starts):
            chunk = base64.b64encode(data[start : start + _CHUNK_BYTES]).decode()
            metadata = {
                "name": self._chunk_name(name, index),
                "namespace": self._namespace,
                "labels": {JOB_UID_LABEL: self._uid, PLAN_LABEL: name},
                "ownerReferences": self._owners,
            }
            content = {"data": {"chunks": str(len(starts))}, "binaryData": {"chunk": chunk}}
            await self._client.ensure(
                CONFIG_MAPS, {"metadata": metadata, "immutable": True} | content
            )

    async def load(self, name: str) -> bytes:
        chunks = []
        for index in itertools.count():
            chunk_name = self._chunk_name(name, index)
            stored = await self._client.get(CONFIG_MAPS, self._namespace, chunk_name)
            if stored is None:
                raise PlanMissingError(f"the ConfigMap {chunk_name}, part of the plan, is gone")
            chunks.append(base64.b64decode(stored["binaryData"]["chunk"]))
            if len(chunks) == int(stored["data"]["chunks"]):
                break
        return b"".join(chunks)

    async def drop(self, keep: Collection[str]) -> None:
        selector = f"{JOB_UID_LABEL}={self._uid},{PLAN_LABEL}"
        if keep:
            selector += f",{PLAN_LABEL} notin ({','.join(keep)})"
        await self._client.delete_all(CONFIG_MAPS, self._namespace, selector)

    def _chunk_name(self, name: str, index: int) -> str:
        return f"{PLAN_PREFIX}{self._uid}-{name}-{index}"
