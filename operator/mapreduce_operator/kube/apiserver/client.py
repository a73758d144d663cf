"""The one client of the API server, for the operator and the command line.

It sends plain JSON through the `kubernetes` package's `ApiClient`. The package's typed methods
check bodies against their own models, and so refuse pod templates that the API server would take.
"""

import contextlib
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import msgspec
import urllib3
from kubernetes.client import ApiClient, ApiException, Configuration

from mapreduce_operator.kube.apiserver.objects import Json, Resource

Timeout = float | tuple[float, float | None]
"""Seconds in all, or to connect and to read."""

_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_NO_SUCH_RESOURCE = "the cluster does not know this kind: is the operator installed?"


class ApiError(Exception):
    """`code` is the HTTP status, or 0 when no answer came and the call may have taken effect."""

    def __init__(self, code: int, message: str, details: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.details = code, details or {}


def trust_like_kubectl(context: ssl.SSLContext) -> ssl.SSLContext:
    """Python 3.13 demands key identifiers, which the certificates of older clusters lack."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class Client:
    error_type = ApiError

    def __init__(self, configuration: Configuration, user_agent: str, timeout: Timeout) -> None:
        configuration.retries = False
        self._api, self._timeout = ApiClient(configuration), timeout
        self._api.user_agent = user_agent
        # The package has a setting for this only in its asyncio client.
        trust = trust_like_kubectl(urllib3.util.create_urllib3_context())
        # urllib3 checks the name itself, unless the kubeconfig turns the checks off.
        trust.check_hostname = False
        if not configuration.ssl_ca_cert:
            trust.load_default_certs()
        self._api.rest_client.pool_manager.connection_pool_kw["ssl_context"] = trust

    def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        return self._if_present("GET", resource, namespace, name)

    def has_api(self, group: str) -> bool:
        try:
            return bool(self.call("GET", Resource(group, "", version="")))
        except ApiError as error:
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return False

    def pages(
        self, resource: Resource, namespace: str, *, metadata_only: bool = False, **selectors: str
    ) -> Iterator[list[Json]]:
        headers = {"Accept": _METADATA_ONLY.format("List")} if metadata_only else {}
        query = selectors | {"limit": "500"}
        while True:
            page = self.call("GET", resource, namespace, query=query, headers=headers)
            yield page["items"] or []
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    def create(self, resource: Resource, body: Json, **query: str) -> Json:
        query["fieldValidation"] = "Strict"
        return self.call("POST", resource, body["metadata"]["namespace"], body=body, query=query)

    def ensure(self, resource: Resource, body: Json) -> None:
        """Create an object whose name fixes its content, unless it is there."""
        try:
            self.create(resource, body)
        except ApiError as error:
            if error.code != HTTPStatus.CONFLICT:
                raise

    def replace(self, resource: Resource, body: Json) -> Json:
        metadata = body["metadata"]
        return self.call("PUT", resource, metadata["namespace"], metadata["name"], body=body)

    def replace_status(self, resource: Resource, metadata: Json, status: Json) -> str:
        """Fails with 409 unless `metadata` has the current `resourceVersion`; gives the next."""
        values = {"/metadata/resourceVersion": metadata["resourceVersion"], "/status": status}
        patch = [{"op": "add", "path": path, "value": each} for path, each in values.items()]
        headers = {
            "Content-Type": "application/json-patch+json",
            "Accept": _METADATA_ONLY.format(""),
        }
        names = metadata["namespace"], metadata["name"], "status"
        stored = self.call("PATCH", resource, *names, body=patch, headers=headers)
        return str(stored["metadata"]["resourceVersion"])

    def delete(self, resource: Resource, namespace: str, name: str, **options: Any) -> Json | None:
        """The API server's answer, or None if the object was not there."""
        body = {"propagationPolicy": "Background"} | options
        return self._if_present("DELETE", resource, namespace, name, body)

    def delete_all(self, resource: Resource, namespace: str, selector: str) -> None:
        self.call("DELETE", resource, namespace, query={"labelSelector": selector})

    def call(
        self,
        method: str,
        resource: Resource,
        *names: str,
        body: object = None,
        query: dict[str, str] | None = None,
        headers: dict[str, str] | None = None,
    ) -> Json:
        """`names` are the namespace, the object and its subresource, as far as they apply."""
        path, code = resource.path(*names), 0
        try:
            with self._response(method, path, query or {}, self._timeout, body, headers) as answer:
                content, code = answer.read(), answer.status
            return msgspec.json.decode(content, type=Json)
        except msgspec.DecodeError:
            raise self._refusal(code, content) from None
        except ApiError as error:
            code = error.code
            raise
        finally:
            self.on_request(method, resource, code)

    def on_request(self, method: str, resource: Resource, code: int) -> None:
        """For a subclass that counts calls."""

    def _if_present(
        self, method: str, resource: Resource, namespace: str, name: str, body: object = None
    ) -> Json | None:
        try:
            return self.call(method, resource, namespace, name, body=body)
        except ApiError as error:
            # Without details, it is the resource that is unknown, not the object.
            if error.code == HTTPStatus.NOT_FOUND and error.details.get("name"):
                return None
            raise

    @contextlib.contextmanager
    def _response(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        timeout: Timeout,
        body: object = None,
        headers: dict[str, str] | None = None,
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        url, signed = self._signed(path, list(query.items()))
        headers = {"Content-Type": "application/json"} | signed | (headers or {})
        try:
            answer = self._api.call_api(
                method, url, headers, msgspec.to_builtins(body), _request_timeout=timeout
            )
            with contextlib.closing(answer.response) as response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise self._refusal(response.status, response.read())
                yield response
        except (urllib3.exceptions.HTTPError, ApiException) as error:
            raise self._no_answer(error) from None

    def _signed(self, path: str, query: list[tuple[str, str]]) -> tuple[str, dict[str, str]]:
        """The URL, and headers with credentials. A token that has expired is renewed here."""
        _, url, headers, _, _ = self._api.param_serialize(
            "GET", path, query_params=query, auth_settings=["BearerToken"]
        )
        return url, headers

    def _no_answer(self, error: Exception) -> ApiError:
        host, cause = self._api.configuration.host, error.__cause__ or error
        return self.error_type(0, f"the cluster at {host} does not answer: {cause}")

    def _refusal(self, code: int, body: bytes) -> ApiError:
        try:
            status = msgspec.json.decode(body, type=Json)
        except msgspec.DecodeError:
            status = {"message": body[:500].decode(errors="replace").strip()}
        if code == HTTPStatus.NOT_FOUND and not status.get("details"):
            return self.error_type(code, _NO_SUCH_RESOURCE)
        return self.error_type(code, status.get("message") or f"HTTP {code}", status.get("details"))
