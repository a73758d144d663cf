"""Calls to the API server, in plain JSON.

The generated client checks bodies against its own models, and so refuses pod templates that the API
server would take, or could explain better. It is used only for the pod's credentials.
"""

import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any

import aiohttp
import msgspec
from kubernetes.client import Configuration
from kubernetes.config.incluster_config import load_incluster_config

from mapreduce_operator.api.resource import GROUP, PLURAL, VERSION
from mapreduce_operator.api.schedule import SCHEDULE_PLURAL
from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.apiserver.tls import like_kubectl

Json = dict[str, Any]

_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class Kind:
    group: str
    plural: str
    version: str = "v1"

    def url(self, namespace: str, name: str) -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(filter(None, (root, scope, self.plural, name)))


JOBS = Kind(GROUP, PLURAL, VERSION)
SCHEDULES = Kind(GROUP, SCHEDULE_PLURAL, VERSION)
PODS = Kind("", "pods")
NODES = Kind("", "nodes")
EVENTS = Kind("", "events")
SECRETS = Kind("", "secrets")
CONFIG_MAPS = Kind("", "configmaps")
CLAIMS = Kind("", "persistentvolumeclaims")
VOLUMES = Kind("", "persistentvolumes")
BATCH_JOBS = Kind("batch", "jobs")
LEASES = Kind("coordination.k8s.io", "leases")


class ApiError(Exception):
    """`code` is the HTTP status, or 0 when no answer came and the call may have taken effect."""

    def __init__(self, code: int, message: str, details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.details = details or {}


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def epoch_seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def owned_by(owner: Json) -> list[Json]:
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]


def owner_uid(body: Json) -> str:
    owners = body["metadata"].get("ownerReferences", [])
    return next((owner["uid"] for owner in owners if owner.get("controller")), "")


class Client:
    def __init__(self, timeout: float = 15) -> None:
        self._credentials = Configuration()
        load_incluster_config(self._credentials)  # type: ignore[no-untyped-call]
        trust = like_kubectl(ssl.create_default_context(cafile=self._credentials.ssl_ca_cert))
        self._session = aiohttp.ClientSession(
            self._credentials.host,
            connector=aiohttp.TCPConnector(ssl=trust, limit=64),
            timeout=aiohttp.ClientTimeout(total=timeout),
            headers={"User-Agent": "mapreduce-operator"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def get(self, kind: Kind, namespace: str, name: str) -> Json | None:
        try:
            return await self._call("GET", kind, namespace, name)
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def has_group(self, group: str) -> bool:
        return await self.get(Kind(group, ""), "", "") is not None

    async def each(
        self, kind: Kind, namespace: str, *, metadata_only: bool = False, **selectors: str
    ) -> AsyncIterator[Json]:
        accept = _METADATA_ONLY.format("List") if metadata_only else "application/json"
        query = selectors | {"limit": "500"}
        while True:
            page = await self._call("GET", kind, namespace, query=query, accept=accept)
            for item in page["items"] or []:
                yield item
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def create(self, kind: Kind, body: Json) -> Json:
        namespace = body["metadata"]["namespace"]
        query = {"fieldValidation": "Strict"}
        return await self._call("POST", kind, namespace, body=body, query=query)

    async def ensure(self, kind: Kind, body: Json) -> None:
        """Create an object whose name fixes its content, unless it is there."""
        try:
            await self.create(kind, body)
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT:
                raise

    async def replace(self, kind: Kind, body: Json) -> Json:
        metadata = body["metadata"]
        return await self._call("PUT", kind, metadata["namespace"], metadata["name"], body=body)

    async def replace_status(self, kind: Kind, metadata: Json, status: Json) -> str:
        """Fails with 409 unless `metadata` has the current `resourceVersion`; gives the next."""
        version = metadata["resourceVersion"]
        patch = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status},
        ]
        stored = await self._call(
            "PATCH",
            kind,
            metadata["namespace"],
            f"{metadata['name']}/status",
            body=patch,
            accept=_METADATA_ONLY.format(""),
        )
        return str(stored["metadata"]["resourceVersion"])

    async def scale(self, kind: Kind, metadata: Json, replicas: int) -> None:
        """Fails with 409 unless `metadata` has the current `resourceVersion`."""
        patch = [
            {
                "op": "add",
                "path": "/metadata/resourceVersion",
                "value": metadata["resourceVersion"],
            },
            {"op": "add", "path": "/spec/replicas", "value": replicas},
        ]
        name = f"{metadata['name']}/scale"
        await self._call("PATCH", kind, metadata["namespace"], name, body=patch)

    async def delete(self, kind: Kind, namespace: str, name: str, **options: Any) -> Json | None:
        """The API server's answer, or None if the object was not there."""
        body = {"propagationPolicy": "Background"} | options
        try:
            return await self._call("DELETE", kind, namespace, name, body=body)
        except ApiError as error:
            if error.code == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def delete_all(self, kind: Kind, namespace: str, selector: str) -> None:
        await self._call("DELETE", kind, namespace, query={"labelSelector": selector})

    async def _call(
        self,
        method: str,
        kind: Kind,
        namespace: str,
        name: str = "",
        *,
        body: object = None,
        query: dict[str, str] | None = None,
        accept: str = "application/json",
    ) -> Json:
        # Asking each time picks up the token that the kubelet rotates.
        headers = {
            "Authorization": str(self._credentials.get_api_key_with_prefix("BearerToken")),
            "Accept": accept,
            "Content-Type": f"application/{'json-patch+json' if method == 'PATCH' else 'json'}",
        }
        data = None if body is None else msgspec.json.encode(body)
        code = 0
        try:
            async with self._session.request(
                method, kind.url(namespace, name), data=data, params=query, headers=headers
            ) as response:
                content = await response.read()
                code = response.status
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"the API server is not answering: {error!r}") from None
        finally:
            metrics.API_CALLS.labels(method, kind.plural, code).inc()
        if response.content_type != "application/json":
            raise ApiError(code, content[:500].decode(errors="replace"))
        answer: Json = msgspec.json.decode(content)
        if not response.ok:
            raise ApiError(code, answer.get("message", ""), answer.get("details"))
        return answer
