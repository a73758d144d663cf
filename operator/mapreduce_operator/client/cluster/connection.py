"""The command line's client: the kubeconfig's credentials, and the streams that only it reads."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import websocket
import yaml
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.stream.ws_client import V4_CHANNEL_PROTOCOL, create_websocket

from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.kube.apiserver.client import ApiError, Client
from mapreduce_operator.kube.apiserver.objects import Json, Resource

CONNECT_SECONDS = 10
READ_SECONDS = 60
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ClusterError(ApiError, CommandError):
    pass


class Connection(Client):
    error_type = ClusterError

    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        settings = Configuration()
        try:
            self.context, self.namespace = _load(settings, kubeconfig, context)
        except (config.ConfigException, yaml.YAMLError) as error:
            raise CommandError(f"cannot use the kubeconfig: {error}") from None
        super().__init__(settings, "mapreduce", (CONNECT_SECONDS, READ_SECONDS))

    def each(self, resource: Resource, namespace: str, **selectors: str) -> Iterator[Json]:
        return chain.from_iterable(
            self.pages(resource, namespace, metadata_only=False, **selectors)
        )

    def patch(
        self, resource: Resource, namespace: str, name: str, form: str, body: Json, **query: str
    ) -> Json:
        headers = {"Content-Type": f"application/{form}"}
        return self.call(
            "PATCH", resource, namespace, name, body=body, query=query, headers=headers
        )

    def lines(self, path: str, read_timeout: float | None, **query: str) -> Iterator[bytes]:
        """The lines of a watch or a log, as they come."""
        with self._response("GET", path, query, (CONNECT_SECONDS, read_timeout)) as response:
            for line in response:
                yield line.removesuffix(b"\n")

    def socket(self, path: str, query: list[tuple[str, str]]) -> websocket.WebSocket:
        url, headers = self._signed(path, query)
        url = f"ws{url.removeprefix('http')}"
        headers["sec-websocket-protocol"] = V4_CHANNEL_PROTOCOL
        try:
            opened: websocket.WebSocket = create_websocket(self._api.configuration, url, headers)  # type: ignore[no-untyped-call]
        except websocket.WebSocketBadStatusException as error:
            raise self._refusal(error.status_code, error.resp_body or b"") from None
        except (websocket.WebSocketException, OSError) as error:
            raise self._no_answer(error) from None
        return opened


def _load(settings: Configuration, kubeconfig: Path | None, context: str | None) -> tuple[str, str]:
    """Returns the context's name and its namespace."""
    files = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    if not any(os.path.exists(os.path.expanduser(file)) for file in files.split(os.pathsep)):
        if kubeconfig or context or "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise CommandError(f"this command needs a cluster, and there is no {files}")
        config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
        return "in-cluster", _POD_NAMESPACE.read_text()
    merged = config.kube_config.KubeConfigMerger(files).config  # type: ignore[no-untyped-call]
    if merged is None:
        raise CommandError(f"this command needs a cluster, and {files} is empty")
    loader = config.kube_config.KubeConfigLoader(merged, context)  # type: ignore[no-untyped-call]
    loader.load_and_set(settings)  # type: ignore[no-untyped-call]
    chosen = loader.current_context
    return chosen["name"], chosen["context"].get("namespace") or "default"
