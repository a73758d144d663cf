"""WebHDFS. A caller that meets `UnavailableError` makes do with the native client."""

import http.client
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from mapreduce.errors import InfrastructureError

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 120
_AVOID_SECONDS = 60
_GATEWAY_TRIES = 16
_MOST_DEAD_GATEWAYS = 3


class UnavailableError(InfrastructureError):
    pass


class BlockLocation(msgspec.Struct):
    offset: int
    length: int
    hosts: list[str]
    names: list[str]
    """Each DataNode's address and port, in the order of `hosts`."""


class WebHdfs:
    def __init__(self, name_nodes: list[str], user: str | None) -> None:
        """With no user the cluster wants Kerberos, which over HTTP is SPNEGO."""
        self._name_nodes, self._user = name_nodes, user
        self._avoided: dict[str, float] = {}

    def block_locations(self, path: str) -> list[BlockLocation]:
        answer = self._ask("GET", path, op="GETFILEBLOCKLOCATIONS")
        with _failures("the NameNode"):
            return msgspec.convert(answer["BlockLocations"]["BlockLocation"], list[BlockLocation])

    def read(self, path: str, offset: int, length: int, not_from: Collection[str]) -> bytes:
        """Through a DataNode that has the block, which then reads its own replica."""
        excluded = ",".join(not_from)
        url = self._redirect("GET", path, excluded, op="OPEN", offset=offset, length=length)
        status, data = self._fetch("GET", url)
        if status != http.HTTPStatus.OK or len(data) != length:
            raise UnavailableError(_error_text(url, status, data))
        return data

    def upload(self, path: str, **options: object) -> "WebHdfsUpload":
        """Replace a file through a DataNode. The NameNode may choose one that has just died."""
        # A standby refuses this, whereas it would redirect the upload, which would then fail.
        self._ask("GET", path, op="GETFILESTATUS")
        dead: dict[str, str] = {}
        for _ in range(_GATEWAY_TRIES):
            url = self._redirect(
                "PUT",
                path,
                ",".join(set(dead.values())),
                op="CREATE",
                overwrite="true",
                createparent="false",
                **options,
            )
            try:
                return WebHdfsUpload(self._connect(url), url)
            except UnavailableError:
                dead[urlsplit(url).netloc] = urlsplit(url).hostname or ""
                if len(dead) == _MOST_DEAD_GATEWAYS:
                    break
        raise UnavailableError(f"no DataNode answers at {', '.join(dead)}")

    def _redirect(self, method: str, path: str, excluded: str, **query: object) -> str:
        answer = self._ask(
            method, path, noredirect="true", excludedatanodes=excluded or None, **query
        )
        with _failures("the NameNode"):
            # The NameNode's own spelling of the path is not always valid in a URL.
            return urlsplit(str(answer["Location"]))._replace(path=_url_path(path)).geturl()

    def _ask(self, method: str, path: str, **query: object) -> Any:
        if self._user is None:
            raise UnavailableError("WebHDFS with Kerberos is not supported")
        given = {name: value for name, value in query.items() if value is not None}
        target = f"{_url_path(path)}?{urlencode(given | {'user.name': self._user})}"
        problems = []
        for server in self._name_nodes:
            try:
                status, data = self._fetch(method, server + target)
                if status != http.HTTPStatus.OK:
                    raise UnavailableError(_error_text(server, status, data))
                self._name_nodes = sorted(self._name_nodes, key=lambda other: other != server)
                with _failures(server):
                    return msgspec.json.decode(data)
            except UnavailableError as error:
                problems.append(str(error))
        raise UnavailableError("; ".join(problems))

    def _fetch(self, method: str, url: str) -> tuple[int, bytes]:
        with closing(self._connect(url)) as connection, _failures(urlsplit(url).netloc):
            connection.request(method, _target(url))
            response = connection.getresponse()
            if response.status >= http.HTTPStatus.INTERNAL_SERVER_ERROR:
                self._avoid(url)
            return response.status, response.read()

    def _avoid(self, url: str) -> None:
        self._avoided[urlsplit(url).netloc] = time.monotonic() + _AVOID_SECONDS

    def _connect(self, url: str) -> http.client.HTTPConnection:
        parts = urlsplit(url)
        if time.monotonic() < self._avoided.get(parts.netloc, 0):
            raise UnavailableError(f"{parts.netloc} failed a moment ago")
        kind = (
            http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        )
        try:
            with _failures(parts.netloc):
                connection = kind(parts.netloc, timeout=_CONNECT_SECONDS)
                connection.connect()
        except UnavailableError:
            self._avoid(url)
            raise
        connection.sock.settimeout(_ANSWER_SECONDS)
        return connection


class WebHdfsUpload:
    def __init__(self, connection: http.client.HTTPConnection, url: str) -> None:
        self._connection, self._server = connection, urlsplit(url).netloc
        with _failures(self._server):
            connection.putrequest("PUT", _target(url))
            connection.putheader("Transfer-Encoding", "chunked")
            connection.putheader("Content-Type", "application/octet-stream")
            connection.endheaders()

    def write(self, data: bytes) -> None:
        with _failures(self._server):
            self._connection.send(b"%x\r\n%b\r\n" % (len(data), data))

    def close(self) -> None:
        with closing(self._connection), _failures(self._server):
            self.write(b"")
            response = self._connection.getresponse()
            if response.status != http.HTTPStatus.CREATED:
                raise UnavailableError(_error_text(self._server, response.status, response.read()))

    def abort(self) -> None:
        self._connection.close()


def _url_path(path: str) -> str:
    return f"/webhdfs/v1{quote(path)}"


def _target(url: str) -> str:
    return urlsplit(url)._replace(scheme="", netloc="").geturl()


def _error_text(server: str, status: int, body: bytes) -> str:
    return f"{server} answered {status}: {body[:400].decode(errors='replace')}"


@contextmanager
def _failures(server: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        http.client.HTTPException,
        msgspec.DecodeError,
        KeyError,
        UnicodeError,
    ) as error:
        raise UnavailableError(f"{server}: {error}") from None
