"""Runs kopf, whose watches fill the indexes.

Only index and event handlers are used. They write nothing to an object, so a job has no finalizer
and no annotation, and every status write goes through the fence in `jobs/status_writer.py`.
"""

import asyncio
import itertools
import logging
import ssl
from collections.abc import Collection, Sequence
from typing import Any

import kopf

from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.client import ApiError, trust_like_kubectl
from mapreduce_operator.kube.apiserver.index import Index
from mapreduce_operator.kube.apiserver.objects import NODES

log = logging.getLogger(__name__)

_RELIST_SECONDS = 60


class Watches:
    def __init__(self, client: AsyncClient, namespaces: list[str], indexes: Sequence[Index[Any]]):
        self._client, self._namespaces, self._indexes = client, namespaces, indexes
        self.filled = asyncio.Event()
        """Set once every index is full. A cluster has a node, so there is always a first event."""

    async def check_resources(self) -> None:
        """kopf looks for the CRDs only once, so it must not start before they are served."""
        for index in self._indexes:
            namespace = self._scope(index)[0]
            await self._client.call("GET", index.resource, namespace, query={"limit": "1"})

    async def start(self) -> Collection[asyncio.Task[Any]]:
        """Returns kopf's tasks. `kopf.operator` would cancel every master's too, as it ends."""
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        kopf.on.login(registry=registry)(_authenticate)
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.watching.server_timeout = 300
        settings.networking.connect_timeout = 5
        settings.networking.request_timeout = 60
        # However long the API server is away, the masters in this process are worth keeping.
        settings.networking.error_backoffs = itertools.repeat(1.0)
        for index in self._indexes:
            index.register(registry, self.filled)
            if index.selector:
                each = index.resource
                selectors = settings.watching.label_selectors
                selectors[each.group, each.version, each.plural] = index.selector
        return await kopf.spawn_tasks(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    async def find_missed_deletions(self) -> None:
        """kopf keeps an object that was deleted while its watch was broken."""
        while True:
            await asyncio.sleep(_RELIST_SECONDS)
            try:
                for index in self._indexes:
                    await self._relist(index)
            except ApiError as error:
                log.warning("cannot look for deleted objects: %s", error)

    async def _relist(self, index: Index[Any]) -> None:
        unseen = index.uids()
        for namespace in self._scope(index):
            async for body in self._client.each(
                index.resource, namespace, metadata_only=True, labelSelector=index.selector
            ):
                unseen.discard(body["metadata"]["uid"])
        for uid in unseen:
            index.assume_deleted(uid)

    def _scope(self, index: Index[Any]) -> list[str]:
        return self._namespaces if self._namespaces and index.resource != NODES else [""]


class _Credentials(kopf.ConnectionInfo):
    def as_ssl_context(self) -> ssl.SSLContext:
        return trust_like_kubectl(super().as_ssl_context())


def _authenticate(**arguments: Any) -> kopf.ConnectionInfo | None:
    found = kopf.login_via_client(**arguments)
    return found and _Credentials(**vars(found))
