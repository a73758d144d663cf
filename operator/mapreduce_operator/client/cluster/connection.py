"""Calls to the API server in plain JSON. The generated client supplies credentials and TLS."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
import urllib3
import websocket
import yaml
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from kubernetes.stream.ws_client import V4_CHANNEL_PROTOCOL, create_websocket

from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.kube.apiserver.tls import like_kubectl

Json = dict[str, Any]

CONNECT_SECONDS = 10
READ_SECONDS = 60
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ClusterError(CommandError):
    """`code` is the HTTP status, or 0 when no answer came."""

    def __init__(self, code: int, message: str, details: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.details = code, details or {}


def address(api_version: str, namespace: str, plural: str, name: str = "") -> str:
    root = f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
    parts = [*(("namespaces", namespace) if namespace else ()), plural, *([name] if name else ())]
    return "/".join([root, *(quote(part, safe="") for part in parts)])


class Connection:
    def __init__(self, kubeconfig: Path | None, context: str | None) -> None:
        self._settings = Configuration()
        try:
            self.context, self.namespace = _load(self._settings, kubeconfig, context)
        except (config.ConfigException, yaml.YAMLError) as error:
            raise CommandError(f"cannot use the kubeconfig: {error}") from None
        self._pool = RESTClientObject(self._settings).pool_manager
        trust = like_kubectl(urllib3.util.create_urllib3_context())
        # urllib3 checks the name itself, unless the kubeconfig turns the checks off.
        trust.check_hostname = False
        if not self._settings.ssl_ca_cert:
            trust.load_default_certs()
        self._pool.connection_pool_kw["ssl_context"] = trust

    def call(
        self, method: str, path: str, body: object = None, kind: str = "json", **query: str
    ) -> Json:
        """`kind` completes the body's content type, as in `merge-patch+json`."""
        with self._request(method, path, query, body, kind, READ_SECONDS) as response:
            return msgspec.json.decode(response.read(), type=Json)

    def get(self, path: str) -> Json | None:
        try:
            return self.call("GET", path)
        except ClusterError as error:
            # Without details, it is the kind that is unknown, not the object.
            if error.code == 404 and error.details.get("name"):
                return None
            raise

    def has_group(self, group: str) -> bool:
        return any(each["name"] == group for each in self.call("GET", "/apis")["groups"])

    def each(self, path: str, **query: str) -> Iterator[Json]:
        query["limit"] = "100"
        while True:
            page = self.call("GET", path, None, "json", **query)
            yield from page["items"]
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def lines(self, path: str, patience: float | None, **query: str) -> Iterator[bytes]:
        """The lines of a watch or a log, as they come."""
        with self._request("GET", path, query, None, "json", patience) as response:
            for line in response:
                yield line.removesuffix(b"\n")

    def socket(self, path: str, query: Sequence[tuple[str, str]]) -> websocket.WebSocket:
        url = f"ws{self._settings.host.removeprefix('http')}{path}?{urlencode(query)}"
        headers = self._credentials() | {"sec-websocket-protocol": V4_CHANNEL_PROTOCOL}
        try:
            opened: websocket.WebSocket = create_websocket(self._settings, url, headers)  # type: ignore[no-untyped-call]
        except websocket.WebSocketBadStatusException as error:
            raise _refusal(error.status_code, error.resp_body or b"") from None
        except (websocket.WebSocketException, OSError) as error:
            raise self._no_answer(error) from None
        return opened

    @contextlib.contextmanager
    def _request(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        body: object,
        kind: str,
        patience: float | None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        headers = {"Content-Type": f"application/{kind}", "User-Agent": "mapreduce"}
        try:
            response = self._pool.request(
                method,
                f"{self._settings.host}{path}?{urlencode(query)}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers | self._credentials(),
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=patience),
                retries=False,
                preload_content=False,
            )
            with contextlib.closing(response):
                if response.status >= 300:
                    raise _refusal(response.status, response.read())
                yield response
        except urllib3.exceptions.HTTPError as error:
            raise self._no_answer(error) from None

    def _credentials(self) -> dict[str, str]:
        # Asking each time renews a token that has expired.
        entries: Iterable[Any] = self._settings.auth_settings().values()
        return {entry["key"]: entry["value"] for entry in entries}

    def _no_answer(self, error: Exception) -> ClusterError:
        cause = error.__cause__ or error
        return ClusterError(0, f"the cluster at {self._settings.host} does not answer: {cause}")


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


def _refusal(code: int, body: bytes) -> ClusterError:
    try:
        status = msgspec.json.decode(body, type=Json)
    except msgspec.DecodeError:
        status = {"message": body[:500].decode(errors="replace").strip()}
    if code == 404 and not status.get("details"):
        return ClusterError(code, "the cluster does not know this kind: is the operator installed?")
    return ClusterError(code, status.get("message") or f"HTTP {code}", status.get("details"))
