"""The cache's files. One that is missing, damaged or of another version is simply not there.

A file is `MRCE`, a version byte, the time of writing in milliseconds (8 bytes), the XXH3-128 of its
name, those 13 bytes and its body, and then the body. An entry is the file `KEY.KIND`, whose body is
an `_EntryBody` in MessagePack. All but the end of a long content is in chunks, `KEY.CHECKSUM`,
which are written first. Each file appears whole or not at all, so writers need no locks. None is
synced, since the checksum shows what a crash has damaged.
"""

import struct
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from typing import Generic, TypeVar

import msgspec
import xxhash

from mapreduce.cache.entries import SUFFIXES, VERSION
from mapreduce.output.stage_files import FAILURES
from mapreduce.protocol.plan import InputFile
from mapreduce.storage import Storage
from mapreduce.storage.store import FileInfo, VersionError
from mapreduce.task_context import TaskContext

FOLDER = "_mapreduce-cache"
"""Below `cache.path`. No input reads a name that starts with an underscore."""
CHUNK_BYTES = 8 << 20
_MAGIC = b"MRCE"
_START = struct.Struct(">4sBQ")
_HEADER_BYTES = _START.size + 16

About = TypeVar("About")


class DamagedEntryError(Exception):
    """An entry's content turned out to be incomplete."""


class _EntryBody(msgspec.Struct, Generic[About]):
    about: About
    chunks: list[str]
    end: bytes


def _checksum(name: str, start: bytes, body: bytes | memoryview) -> bytes:
    checksum = xxhash.xxh3_128(name.encode() + start)
    checksum.update(body)
    return checksum.digest()


class CacheFolder:
    def __init__(self, storage: Storage, path: str, tick: Callable[[], None]) -> None:
        self.store, parent = storage.locate(path)
        self.path, self.tick = f"{parent.rstrip('/')}/{FOLDER}", tick

    def has(self, key: str, kind: type) -> bool:
        with suppress(*FAILURES):
            return self.store.stat(f"{self.path}/{key}.{SUFFIXES[kind]}") is not None
        return False

    def read(self, key: str, kind: type[About]) -> tuple[About, Iterator[bytes]] | None:
        """An entry and its content, the reading of which may raise `DamagedEntryError`."""
        try:
            body = self._get(f"{key}.{SUFFIXES[kind]}")
            stored = msgspec.msgpack.decode(body, type=_EntryBody[kind])  # type: ignore[valid-type]
        except (DamagedEntryError, msgspec.DecodeError):
            return None

        def content() -> Iterator[bytes]:
            yield from (bytes(self._get(f"{key}.{chunk}")) for chunk in stored.chunks)
            yield stored.end

        return stored.about, content()

    def about(self, key: str, kind: type[About]) -> About | None:
        found = self.read(key, kind)
        return found[0] if found else None

    def write(self, key: str, about: object, content: Iterable[bytes] = ()) -> None:
        chunks, held, size = [], [], 0
        for data in content:
            held.append(data)
            if (size := size + len(data)) >= CHUNK_BYTES:
                chunk, held, size = b"".join(held), [], 0
                chunks.append(xxhash.xxh3_128_hexdigest(chunk))
                self._put(f"{key}.{chunks[-1]}", chunk)
        body = msgspec.msgpack.encode(_EntryBody(about, chunks, b"".join(held)))
        self._put(f"{key}.{SUFFIXES[type(about)]}", body)

    def written_at(self, file: FileInfo) -> float:
        """0 for a file that has no header. One that cannot be read may be being replaced."""
        path = f"{self.path}/{file.path}"
        try:
            with closing(self.store.open(path, InputFile(path, file.size, file.version))) as opened:
                magic, _, milliseconds = _START.unpack(opened.read(0, _START.size))
        except struct.error:
            return 0
        except (*FAILURES, VersionError):
            return time.time()
        # A damaged time must not keep a file for ever.
        return milliseconds / 1000 if magic == _MAGIC and milliseconds < 2000 * time.time() else 0

    def _get(self, name: str) -> memoryview:
        with suppress(*FAILURES):
            data = self.store.get(f"{self.path}/{name}") or b""
            start, body = data[: _START.size], memoryview(data)[_HEADER_BYTES:]
            self.tick()
            is_whole = data[_START.size : _HEADER_BYTES] == _checksum(name, start, body)
            if is_whole and start.startswith(_MAGIC + bytes([VERSION])):
                return body
        raise DamagedEntryError(name)

    def _put(self, name: str, body: bytes) -> None:
        start = _START.pack(_MAGIC, VERSION, time.time_ns() // 10**6)
        path, data = f"{self.path}/{name}", start + _checksum(name, start, body) + body
        try:
            self.store.put_unsynced(path, data)
        except FileNotFoundError:
            self.store.make_folders(self.path)
            self.store.put_unsynced(path, data)
        self.tick()


class JobCache(CacheFolder):
    """The cache as a job uses it. No fault in it fails the job."""

    def __init__(self, context: TaskContext) -> None:
        assert context.spec.cache is not None
        path = str(context.spec.locate(context.spec.cache.path))
        super().__init__(
            Storage(context.settings.mounts, context.node), path, context.progress.tick
        )
        self._warnings = context.warnings

    @classmethod
    def of(cls, context: TaskContext) -> "JobCache | None":
        """None where this worker cannot reach it, as with a claim that another node mounts."""
        try:
            return cls(context)
        except FAILURES as error:
            context.warnings.add(f"the cache is not used: {error}")
            return None

    def write(self, key: str, about: object, content: Iterable[bytes] = ()) -> None:
        try:
            super().write(key, about, content)
        except FAILURES as error:
            # Without the entry's name, so that all tasks give one warning.
            cause = str(error).rpartition(": ")[2]
            self._warnings.add(f"work was not kept in {self.store.name(self.path)}: {cause}")
