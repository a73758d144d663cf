"""The client for the operator's event loop: the same calls, made in threads and counted.

`kubernetes.aio` would need every call to be written a second time.
"""

import asyncio
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from kubernetes.client import Configuration
from kubernetes.config.incluster_config import load_incluster_config

from mapreduce_operator.kube import metrics
from mapreduce_operator.kube.apiserver.client import Client
from mapreduce_operator.kube.apiserver.objects import Json, Resource

P = ParamSpec("P")
Result = TypeVar("Result")


class _CountingClient(Client):
    def on_request(self, method: str, resource: Resource, code: int) -> None:
        metrics.API_CALLS.labels(method, resource.plural, code).inc()


class AsyncClient:
    def __init__(self, timeout: float = 15, connections: int = 64) -> None:
        configuration = Configuration()
        load_incluster_config(configuration)  # type: ignore[no-untyped-call]
        configuration.proxy, configuration.connection_pool_maxsize = None, connections
        self._client = client = _CountingClient(configuration, "mapreduce-operator", timeout)
        self._threads = ThreadPoolExecutor(connections)
        self.get = self._in_thread(client.get)
        self.has_api = self._in_thread(client.has_api)
        self.create = self._in_thread(client.create)
        self.ensure = self._in_thread(client.ensure)
        self.replace = self._in_thread(client.replace)
        self.replace_status = self._in_thread(client.replace_status)
        self.delete = self._in_thread(client.delete)
        self.delete_all = self._in_thread(client.delete_all)
        self.call = self._in_thread(client.call)

    async def each(self, resource: Resource, namespace: str, **options: Any) -> AsyncIterator[Json]:
        pages = self._client.pages(resource, namespace, **options)
        next_page = self._in_thread(lambda: next(pages, None))
        while (page := await next_page()) is not None:
            for item in page:
                yield item

    def _in_thread(self, function: Callable[P, Result]) -> Callable[P, Awaitable[Result]]:
        async def call(*arguments: P.args, **options: P.kwargs) -> Result:
            bound = functools.partial(function, *arguments, **options)
            return await asyncio.get_running_loop().run_in_executor(self._threads, bound)

        return call
