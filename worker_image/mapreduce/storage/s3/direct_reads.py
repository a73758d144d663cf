"""Reads that skip boto3's models and hooks, which take most of a small request's CPU time.

boto3 makes a bucket's first read, and so finds its address and region. Later reads copy that one,
with another key. Any that does not succeed is left to boto3, which retries it and explains it.
"""

import re
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSPreparedRequest, AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError
from urllib3.exceptions import HTTPError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

# Directory buckets, Outposts and multi-region access points are signed in other ways.
_USUAL_SIGNATURE = re.compile(rb"AWS4-HMAC-SHA256 Credential=[^,]*/([^/]+)/s3/aws4_request,")
_COPIED_HEADERS = ("User-Agent", "x-amz-request-payer")


class _Route(NamedTuple):
    url: str
    """All that comes before the key."""
    region: str
    headers: dict[str, Any]


class DirectReads:
    def __init__(self, client: "S3Client", credentials: Credentials | None) -> None:
        self._credentials = credentials
        # The client's own connections, with its proxies, certificates and timeouts.
        self._connections = client._endpoint.http_session  # type: ignore[attr-defined]
        self._routes: dict[str, _Route] = {}
        client.meta.events.register("before-send.s3.GetObject", self._note_request)
        client.meta.events.register("after-call.s3.GetObject", self._note_route)

    def _note_request(self, request: AWSPreparedRequest, **_: object) -> None:
        request.context["sent"] = request  # type: ignore[attr-defined]

    def _note_route(self, http_response: Any, context: dict[str, Any], **_: object) -> None:
        sent, named = context.get("sent"), context.get("input_params", {})
        if http_response.status_code != 206 or not sent or "Key" not in named:
            return
        key = quote(named["Key"])
        signed = _USUAL_SIGNATURE.match(sent.headers.get("Authorization", b""))
        if sent.url.endswith(f"/{key}") and (signed or not self._credentials):
            headers = {n: sent.headers[n].decode() for n in _COPIED_HEADERS if n in sent.headers}
            region = signed[1].decode() if signed else ""
            self._routes[named["Bucket"]] = _Route(sent.url.removesuffix(key), region, headers)

    def read(self, bucket: str, key: str, version: str, part: range) -> bytes | None:
        """None if boto3 must do it."""
        if (route := self._routes.get(bucket)) is None:
            return None
        headers = route.headers | {"If-Match": version, "Range": f"bytes={part[0]}-{part[-1]}"}
        request = AWSRequest("GET", route.url + quote(key), headers, stream_output=True)
        try:
            if self._credentials:
                frozen = self._credentials.get_frozen_credentials()
                S3SigV4Auth(frozen, "s3", route.region).add_auth(request)
            response = self._connections.send(request.prepare())
            data: bytes = response.raw.read()
        except (BotoCoreError, HTTPError):
            return None
        return data if response.status_code == 206 and len(data) == len(part) else None
