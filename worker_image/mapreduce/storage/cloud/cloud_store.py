"""What Google's and Azure's stores have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

from typing_extensions import Buffer

from mapreduce.errors import JobError
from mapreduce.storage.object_store import CHUNK_BYTES, DeniedError, ObjectStore, key_of
from mapreduce.storage.retrying import retrying
from mapreduce.storage.store import FileInfo, NewFile, Result

if TYPE_CHECKING:
    from mapreduce.storage.commit.committer import Committer

FIRST_NAME = "mapreducefile"
"""The metadata that holds the name under which an object was written. A copy inherits it."""

Page = tuple[list[FileInfo], str | None]


class StoredObject(NamedTuple):
    size: int
    version: str
    first_name: str
    is_whole: bool = True
    """False for a copy that is under way, or has failed."""


class ChunkedUpload(Protocol):
    """An upload, of which nothing shows until it is closed."""

    def write(self, data: bytes, /) -> object: ...
    def close(self) -> None: ...
    def terminate(self) -> None: ...


class CloudStore(ObjectStore):
    @abstractmethod
    def explain(self, error: Exception, verb: str, failed: str) -> Exception:
        """Our error for one of the library's, or else `error` itself."""

    @abstractmethod
    def page(self, prefix: str, shallow: bool, token: str | None) -> Page:
        """Some of `objects`, and the token for the next page."""

    @abstractmethod
    def describe(self, path: str) -> StoredObject | None: ...

    @abstractmethod
    def begin(self, path: str) -> ChunkedUpload: ...

    @abstractmethod
    def copy(self, source: str, target: str, replacing: str, tick: Callable[[], None]) -> None:
        """Within the store, and only while `replacing` is the target's version."""

    def once(self, verb: str, path: str, action: Callable[[], Result]) -> Result:
        try:
            return action()
        except Exception as error:
            explained = self.explain(error, verb, f"cannot {verb} {self.name(path)}")
            if explained is error:
                raise
        if isinstance(explained, FileNotFoundError) and verb in ("list", "write"):
            raise JobError(str(explained))  # It is the bucket that is missing.
        raise explained

    def request(self, verb: str, path: str, action: Callable[[], Result]) -> Result:
        return retrying(lambda: self.once(verb, path, action))

    def objects(self, prefix: str, *, shallow: bool = False) -> Iterator[FileInfo]:
        token, page = None, partial(self.page, prefix, shallow)
        while True:
            found, token = self.request("list", f"/{prefix}", partial(page, token))
            yield from found
            if not token:
                return

    def stat(self, path: str) -> FileInfo | None:
        if not key_of(path) or path.endswith("/"):
            return None
        try:
            found = self.describe(path)
        except DeniedError:
            # A right to `folder/*` denies `folder` itself, which is not an object at all.
            with suppress(DeniedError):
                if any(self.objects(key_of(path) + "/", shallow=True)):
                    return None
            raise
        return FileInfo(path, found.size, found.version) if found else None

    def create(self, path: str) -> NewFile:
        return _NewCloudObject(self, path)

    def committer(self, output: str, tick: Callable[[], None]) -> "Committer[CloudStore]":
        from mapreduce.storage.commit.by_copy import CopyCommitter

        return CopyCommitter(self, output, tick)


class _NewCloudObject(NewFile):
    """A small one takes a single request."""

    def __init__(self, store: CloudStore, path: str) -> None:
        self._store, self._path = store, path
        self._held = bytearray()
        self._chunks: ChunkedUpload | None = None
        self._may_exist = False

    def write(self, data: Buffer, /) -> int:
        view = memoryview(data)
        self._held += view
        self.size += view.nbytes
        while len(self._held) > CHUNK_BYTES:
            self._send()
        return view.nbytes

    def _send(self) -> None:
        chunks = self._chunks = self._chunks or self._store.begin(self._path)
        chunk = bytes(memoryview(self._held)[:CHUNK_BYTES])
        del self._held[:CHUNK_BYTES]
        self._store.once("write", self._path, lambda: chunks.write(chunk))

    def finish(self) -> None:
        self._may_exist = True
        if self._chunks:
            self._send()
            self._store.once("write", self._path, self._chunks.close)
        else:
            self._store.put(self._path, bytes(self._held))
        self._chunks, self._held = None, bytearray()

    def discard(self) -> None:
        self._held.clear()
        if self._chunks:
            self._store.once("write", self._path, self._chunks.terminate)
        if self._may_exist:
            self._store.delete(self._path)
