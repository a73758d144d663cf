"""Files on a web server. A URL's query may be a signature, so it is never part of a name."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NoReturn

import requests
import urllib3
import xxhash

from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.spec.paths import without_queries
from mapreduce.storage.object_store import PARALLEL_READS, ObjectStore
from mapreduce.storage.retrying import TIMEOUT, TransientError, failure, retrying
from mapreduce.storage.store import FileInfo, OpenFile, VersionError

_CHUNK = 1024 * 1024
_HASHED = "xxh3:"
"""Starts the version of a file whose server names none."""
_DROPPED = (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError)


@lru_cache(maxsize=1)
def _session(_process: int) -> requests.Session:
    """It drops `Authorization` when a redirect leads to another host."""
    session = requests.Session()
    session.headers.update({"Accept-Encoding": "identity", "User-Agent": "mapreduce-operator"})
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=PARALLEL_READS))
    return session


@contextmanager
def explaining_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        message = f"cannot read {name}: {error}"
        is_distrusted = "CERTIFICATE_VERIFY_FAILED" in message
        if isinstance(error, (*_DROPPED, requests.exceptions.ChunkedEncodingError)) and (
            not is_distrusted
        ):
            raise TransientError(message) from None
        raise JobError(without_queries(message)) from None


def _version(response: requests.Response) -> str:
    return response.headers.get("ETag") or response.headers.get("Last-Modified", "")


def _whole_size(response: requests.Response) -> int | None:
    is_part = response.status_code != 200
    text = response.headers.get("Content-Range" if is_part else "Content-Length", "")
    return int(digits) if (digits := text.rpartition("/")[2]).isdecimal() else None


class HttpStore(ObjectStore):
    needed = "The URL must be public, or have a signature that has not expired"

    def headers(self, url: str) -> dict[str, str]:
        return {}

    def url(self, path: str, planned: InputFile) -> str:
        return self.name(path) + planned.query

    def is_planned(self, response: requests.Response, planned: InputFile) -> bool:
        return planned.version.startswith(_HASHED) or _version(response) == planned.version

    def ask(self, url: str, name: str, span: range | None = None) -> requests.Response:
        """Always a GET, since a signature holds for one method."""
        headers = self.headers(url) | ({"Range": f"bytes={span[0]}-{span[-1]}"} if span else {})
        response = _session(os.getpid()).get(url, headers=headers, stream=True, timeout=TIMEOUT)
        status = response.status_code
        if status in (200, 206) or (span and status == 416):
            return response
        response.close()
        pause = response.headers.get("Retry-After", "")
        message = f"cannot read {name}: {response.reason} ({status})"
        raise failure(status, message, self.needed, int(pause) if pause.isdecimal() else 0)

    def find(self, path: str, query: str) -> InputFile | None:
        name = self.name(path)

        def look() -> InputFile:
            with explaining_errors(name), self.ask(name + query, name, range(1)) as response:
                size, version = _whole_size(response), _version(response)
                if response.status_code == 416:
                    return InputFile(name, 0, version, query=query)
                if response.status_code == 206:
                    response.raw.read()  # So that the connection can be used again.
                if size is not None and version:
                    is_whole = response.status_code == 200
                    return InputFile(name, size, version, query=query, sequential=is_whole)
            with explaining_errors(name), self.ask(name + query, name) as response:
                size, content = 0, xxhash.xxh3_128()
                while chunk := response.raw.read(_CHUNK):
                    size += len(chunk)
                    content.update(chunk)
            version = _HASHED + content.hexdigest()
            return InputFile(name, size, version, query=query, sequential=True)

        try:
            return retrying(look)
        except FileNotFoundError:
            return None

    def stat(self, path: str) -> FileInfo | None:
        found = self.find(path, "")
        return FileInfo(path, found.size, found.version) if found else None

    def open(self, path: str, planned: InputFile) -> OpenFile:
        return _OpenUrl(self, self.url(path, planned), planned)

    def objects(self, prefix: str, *, shallow: bool = False) -> Iterator[FileInfo]:
        """A web server has no listing."""
        return iter(())

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise JobError(f"{self.prefix} is for input only")

    committer = create = delete = download = put = _refuse


class _OpenUrl(OpenFile):
    """Asks for ranges. If the server sends the whole file instead, later reads go on in that."""

    def __init__(self, store: HttpStore, url: str, planned: InputFile) -> None:
        self._ask: Callable[[range | None], requests.Response] = lambda span: store.ask(
            url, planned.path, None if planned.sequential else span
        )
        self._store, self._planned = store, planned
        self._response: requests.Response | None = None
        self._offset = self._end = 0
        self._content = xxhash.xxh3_128()

    def read(self, offset: int, length: int) -> bytes:
        wanted = range(offset, min(offset + length, self._planned.size))
        return retrying(lambda: self._read(wanted)) if wanted else b""

    def _read(self, wanted: range) -> bytes:
        try:
            with explaining_errors(self._planned.path):
                if not (self._offset <= wanted.start and wanted.stop <= self._end):
                    self._begin(wanted)
                while self._offset < wanted.start:
                    self._take(min(_CHUNK, wanted.start - self._offset))
                return self._take(len(wanted))
        except BaseException:
            self.close()
            raise

    def _begin(self, wanted: range) -> None:
        self.close()
        planned = self._planned
        response = self._response = self._ask(wanted)
        is_resized = response.status_code == 416 or _whole_size(response) not in (
            None,
            planned.size,
        )
        if is_resized or not self._store.is_planned(response, planned):
            raise VersionError(planned.path)
        self._content.reset()
        if response.status_code == 200:
            self._end = planned.size
        elif response.headers.get("Content-Range", "").startswith(f"bytes {wanted[0]}-"):
            self._offset, self._end = wanted.start, wanted.stop
        else:
            raise JobError(f"cannot read {planned.path}: its server sent another range")

    def _take(self, length: int) -> bytes:
        assert self._response is not None
        planned = self._planned
        data: bytes = self._response.raw.read(length)
        if len(data) != length:
            self._response.raw.read(1)  # Raises if the connection broke off.
            raise VersionError(planned.path)
        self._offset += length
        if planned.version.startswith(_HASHED):
            self._content.update(data)
            is_at_end = self._offset == planned.size
            if is_at_end and _HASHED + self._content.hexdigest() != planned.version:
                raise VersionError(planned.path)
        return data

    def state(self) -> tuple[int, str]:
        return self._planned.size, self._planned.version

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response, self._offset, self._end = None, 0, 0
