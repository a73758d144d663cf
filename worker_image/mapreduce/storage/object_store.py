"""What stores of objects share. A folder is only a prefix of keys, and every request is slow."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from posixpath import dirname

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.storage.store import FileInfo, Item, OpenFile, Result, Store, VersionError, Wanted

PARALLEL_REQUESTS = 16
PARALLEL_READS = 32
"""For requests that hold little memory."""
# Cloudflare R2 wants every chunk of an upload but the last to have one size.
CHUNK_BYTES = 16 * 1024 * 1024
ABSENT = ""
"""The version of an object that does not exist."""


class DeniedError(JobError):
    """The credentials do not allow a request."""


def key_of(path: str) -> str:
    return path.removeprefix("/")


def _prefix(folder: str) -> str:
    return key_of(folder.removesuffix("/") + "/")


class _OpenObject(OpenFile):
    def __init__(self, store: "ObjectStore", planned: FileInfo) -> None:
        self._store, self._planned = store, planned

    def read(self, offset: int, length: int) -> bytes:
        path, size, version = self._planned
        wanted = range(offset, min(offset + length, size))
        return self._store.download(path, version, wanted)[0] if wanted else b""

    def state(self) -> tuple[int, str]:
        return self._planned.size, self._planned.version


class ObjectStore(Store):
    has_slow_requests = True

    @abstractmethod
    def objects(self, prefix: str, *, shallow: bool = False) -> Iterator[FileInfo]:
        """By key. A folder's ends with a slash, and with `shallow` stands for all below it."""

    @abstractmethod
    def download(
        self, path: str, version: str = "", span: range | None = None
    ) -> tuple[bytes, str]:
        """The bytes and their version."""

    @abstractmethod
    def put(self, path: str, data: bytes, replacing: str | None = None) -> None:
        """Raises `VersionError` if `replacing` is given, and is not the object's version."""

    @abstractmethod
    def delete(self, path: str, version: str = "") -> bool:
        """Given a version, remove the object only if it still has it."""

    def each(
        self, action: Callable[[Item], Result], items: Iterable[Item], *, small: bool = False
    ) -> Iterator[Result]:
        with ThreadPoolExecutor(PARALLEL_READS if small else PARALLEL_REQUESTS) as pool:
            yield from pool.map(action, items)

    def walk(
        self, folder: str, wanted: Wanted, *, starting: str = "", follow_links: bool = True
    ) -> Iterator[FileInfo]:
        @cache
        def is_entered(below: str) -> bool:
            return not below.strip("/") or (is_entered(dirname(below)) and wanted(below, True))

        prefix = _prefix(folder)
        for key, size, version in self.objects(prefix + starting):
            relative = key[len(prefix) :]
            # Consoles and Hadoop stand for a folder with an empty object.
            if key.endswith(("/", "_$folder$")):
                continue
            if is_entered(dirname(relative)) and wanted(relative, False):
                yield FileInfo(relative, size, version)

    def open(self, path: str, planned: InputFile) -> OpenFile:
        return _OpenObject(self, FileInfo(path, planned.size, planned.version))

    def names(self, folder: str) -> list[str]:
        prefix = _prefix(folder)
        keys = dict.fromkeys(found.path for found in self.objects(prefix, shallow=True))
        return [key[len(prefix) :].rstrip("/") for key in keys if key != prefix]

    def get(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.download(path)[0]
        return None

    def _put_if(self, path: str, data: bytes, replacing: str) -> bool:
        try:
            self.put(path, data, replacing)
        except (VersionError, FileNotFoundError):
            # A request that was sent again may have been refused because of its own first try.
            return self.get(path) == data
        except InfrastructureError:
            # Of two conditional writes at once, the loser gets a conflict rather than a refusal.
            if replacing != ABSENT or (present := self.get(path)) is None:
                raise
            return present == data
        return True

    def put_new(self, path: str, data: bytes) -> bool:
        return self._put_if(path, data, ABSENT)

    def swap(self, path: str, expected: bytes, data: bytes | None) -> bool:
        try:
            content, version = self.download(path)
        except FileNotFoundError:
            return False
        if content != expected:
            return False
        return self.delete(path, version) if data is None else self._put_if(path, data, version)

    def remove(self, folder: str, names: Iterable[str]) -> None:
        unwanted = set(names)
        if not unwanted:
            return
        prefix = _prefix(folder)
        starting = min(unwanted) if len(unwanted) == 1 else ""
        keys = [found.path for found in self.objects(prefix + starting)]
        paths = [f"/{key}" for key in keys if key[len(prefix) :].partition("/")[0] in unwanted]
        # One request each: deleting in bulk needs a checksum on which stores disagree.
        list(self.each(self.delete, [path for path in paths if not path.endswith("/")]))
        # Where folders are real, only an empty one can go.
        for path in sorted((path for path in paths if path.endswith("/")), reverse=True):
            self.delete(path)
