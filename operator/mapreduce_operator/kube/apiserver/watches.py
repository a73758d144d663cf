"""Feeds the mirrors from kopf's watches.

Only `on.event` handlers are used. They write nothing to an object, so a job has no finalizer and no
annotation, and every status write goes through the fence in `status`.
"""

import asyncio
import itertools
import logging
import ssl
from collections.abc import Sequence
from typing import Any

import kopf

from mapreduce_operator.kube.apiserver.client import NODES, ApiError, Client
from mapreduce_operator.kube.apiserver.mirror import Mirror
from mapreduce_operator.kube.apiserver.tls import like_kubectl

log = logging.getLogger(__name__)

_PRUNE_SECONDS = 60


class Watches:
    def __init__(self, client: Client, namespaces: list[str], mirrors: Sequence[Mirror[Any]]):
        self._client = client
        self._namespaces = namespaces
        self._mirrors = mirrors

    async def fill(self) -> None:
        """kopf does not say when its first listing is complete, and masters must wait for that."""
        for mirror in self._mirrors:
            await mirror.fill(self._client, self._scope(mirror))

    async def follow(self) -> None:
        """kopf takes over signals and, as it ends, every task of its loop. It gets its own."""
        loop = asyncio.get_running_loop()
        await asyncio.to_thread(self._run_kopf, loop)

    def _run_kopf(self, loop: asyncio.AbstractEventLoop) -> None:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(_log_in)
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.watching.server_timeout = 300
        settings.networking.connect_timeout = 5
        settings.networking.request_timeout = 60
        # However long the API server is away, the masters in this process are worth keeping.
        settings.networking.error_backoffs = itertools.repeat(1.0)
        for mirror in self._mirrors:
            _register(mirror, registry, settings, loop)
        kopf.run(
            registry=registry,
            settings=settings,
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )

    async def prune(self) -> None:
        while True:
            await asyncio.sleep(_PRUNE_SECONDS)
            try:
                for mirror in self._mirrors:
                    await mirror.prune(self._client, self._scope(mirror))
            except ApiError as error:
                log.warning("cannot look for deleted objects: %s", error)

    def _scope(self, mirror: Mirror[Any]) -> list[str]:
        return self._namespaces if self._namespaces and mirror.kind != NODES else [""]


class _Credentials(kopf.ConnectionInfo):
    def as_ssl_context(self) -> ssl.SSLContext:
        return like_kubectl(super().as_ssl_context())


def _log_in(**arguments: Any) -> kopf.ConnectionInfo | None:
    found = kopf.login_via_client(**arguments)
    return found and _Credentials(**vars(found))


def _register(
    mirror: Mirror[Any],
    registry: kopf.OperatorRegistry,
    settings: kopf.OperatorSettings,
    loop: asyncio.AbstractEventLoop,
) -> None:
    resource = (mirror.kind.group, mirror.kind.version, mirror.kind.plural)
    if mirror.selector:
        settings.watching.label_selectors[resource] = mirror.selector

    async def reflect(event: Any, **_: Any) -> None:
        loop.call_soon_threadsafe(mirror.put, event["object"])
        if event["type"] == "DELETED":
            loop.call_soon_threadsafe(mirror.remove, event["object"]["metadata"]["uid"])

    kopf.on.event(*resource, id=mirror.kind.plural, registry=registry)(reflect)
