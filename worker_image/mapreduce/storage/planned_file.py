"""Reading an input file as it was when the job was planned."""

import io
import os
from bisect import bisect_right
from collections.abc import Callable
from contextlib import closing
from functools import partial

import xxhash
from typing_extensions import Buffer

from mapreduce.errors import JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.remote import RemoteFiles
from mapreduce.raw_files import Readable
from mapreduce.storage.background_request import BackgroundRequest
from mapreduce.storage.disk_files import DiskInput
from mapreduce.storage.store import FileInfo, OpenFile, Store, VersionError

_EDGE = 4096
_LOCAL_BUFFER = 64 * 1024
_FIRST_REQUEST = 128 * 1024
_LARGEST_REQUEST = 8 * 1024 * 1024
_FIRST_IN_ORDER, _LARGEST_IN_ORDER = 1024 * 1024, 4 * 1024 * 1024
_LARGEST_PEER_REQUEST = 2 * 1024 * 1024


def _hash_edges(file: OpenFile, size: int) -> int:
    edges = file.read(0, min(size, _EDGE))
    if size > _EDGE:
        edges += file.read(size - _EDGE, _EDGE)
    return xxhash.xxh3_64_intdigest(edges) >> 1 or 1


def edges_hash(store: Store, info: FileInfo) -> int:
    """Of the first and last bytes, to tell a file that grew from one that changed."""
    with closing(store.open(info.path, InputFile(*info))) as file:
        return _hash_edges(file, info.size)


class PlannedRanges:
    """Reads from a store, and fails when the planned bytes may be different now."""

    def __init__(self, store: Store, path: str, planned: InputFile, *, check: bool = True) -> None:
        """Every read checks the file, so one that is read at once needs no `check` before."""
        self._planned = planned
        self._verified: tuple[int, str] | None = None
        try:
            self._file = store.open(path, planned)
        except FileNotFoundError:
            raise self._changed("was removed") from None
        try:
            if check:
                self._verify()
        except BaseException:
            self.close()
            raise

    def _changed(self, how: str = "changed") -> JobError:
        return JobError(f"{self._planned.path} {how} after the job was planned")

    def _verify(self) -> None:
        state = size, version = self._file.state()
        if state == self._verified:
            return
        planned = self._planned
        if size < planned.size:
            raise self._changed(f"shrank from {planned.size} to {size} bytes")
        if size > planned.size:
            intact = not planned.size or _hash_edges(self._file, planned.size) == planned.edges_hash
        else:
            # A replicated file has a version for each replica.
            intact = not planned.version or version in planned.version.split(",")
        if not intact:
            raise self._changed()
        self._verified = state

    def read(self, offset: int, length: int) -> bytes:
        try:
            data = self._file.read(offset, length)
        except FileNotFoundError:
            raise self._changed("was removed") from None
        except VersionError:  # Some stores give the same answer for both.
            raise self._changed("was removed or changed") from None
        self._verify()
        return data

    def read_into(self, offset: int, target: memoryview) -> int:
        """Saves a copy. It is for a disk, where a file that is open cannot go away."""
        assert isinstance(self._file, DiskInput)
        length = self._file.read_into(offset, target)
        self._verify()
        return length

    def will_read(self, in_order: range) -> None:
        self._file.will_read(in_order)

    @property
    def served_locally(self) -> bool:
        return self._file.served_locally

    def grew(self) -> bool:
        return self._verified is not None and self._verified[0] > self._planned.size

    def close(self) -> None:
        self._file.close()


class PeerRanges:
    """Reads through a worker on a node that has the file."""

    def __init__(self, remote: RemoteFiles, planned: InputFile) -> None:
        self._remote = remote
        self._planned = planned

    def read(self, offset: int, length: int) -> bytes:
        end = offset + length
        return b"".join(
            self._remote.read(self._planned, start, min(_LARGEST_PEER_REQUEST, end - start))
            for start in range(offset, end, _LARGEST_PEER_REQUEST)
        )

    def grew(self) -> bool:
        return bool(self._remote.read(self._planned, self._planned.size, 1))

    def close(self) -> None:
        pass


Ranges = PlannedRanges | PeerRanges


class _RawFile(Readable):
    def __init__(
        self, ranges: Ranges, planned: InputFile, count: Callable[[int], None], read_ahead: bool
    ) -> None:
        self.name = planned.path
        self._ranges = ranges
        self._size = planned.size
        self._hdfs_ends = [each.offset + each.length for each in planned.hdfs_blocks]
        self._count = count
        self._read_ahead = read_ahead
        self._offset = 0
        self._held = memoryview(b"")
        self._held_from = 0
        self.in_order = range(0)
        self._next: tuple[int, int, BackgroundRequest[bytes]] | None = None

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._offset, os.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise ValueError(f"cannot seek before the start of {self.name}")
        self._offset = origin + offset
        return self._offset

    def _fetch(self, length: int) -> bytes:
        length = min(length, self._size - self._offset)
        if length <= 0:
            return b""
        self._drop_next()
        return self._checked(self._ranges.read(self._offset, length), length)

    def _checked(self, data: bytes, length: int) -> bytes:
        self._check(len(data), length)
        return data

    def _check(self, got: int, length: int) -> None:
        if got != length:
            raise JobError(f"{self.name} shrank after the job was planned")
        self._count(length)

    def _fetch_in_order(self) -> bytes:
        """Asks for the next range too, which then arrives while this one is used."""
        self._held = memoryview(b"")
        if self._next and self._next[0] == self._offset:
            (_, length, request), self._next = self._next, None
            data = self._checked(request.result(), length)
        else:
            data = self._fetch(min(_FIRST_IN_ORDER, self.in_order.stop - self._offset))
        start = self._offset + len(data)
        if length := min(2 * len(data), _LARGEST_IN_ORDER, self.in_order.stop - start):
            self._next = start, length, BackgroundRequest(partial(self._ranges.read, start, length))
        return data

    def _drop_next(self) -> None:
        """An open file takes one read at a time."""
        if self._next:
            self._next[2].wait()
            self._next = None

    def readall(self) -> bytes:
        data = self._fetch(self._size)
        self._offset += len(data)
        return data

    def readinto(self, buffer: Buffer, /) -> int:
        target = memoryview(buffer).cast("B")
        if not self._read_ahead and isinstance(self._ranges, PlannedRanges):
            if target := target[: max(0, self._size - self._offset)]:
                self._check(self._ranges.read_into(self._offset, target), len(target))
                self._offset += len(target)
            return len(target)
        start = self._offset - self._held_from
        is_held = 0 <= start < len(self._held)
        if not is_held and self._offset in self.in_order:
            data = self._fetch_in_order()
            self._held, self._held_from, start = memoryview(data), self._offset, 0
        elif not is_held:
            # Requests are slow, so they double for as long as reading is sequential.
            goes_on = start == len(self._held) and self._offset != self.in_order.stop
            doubled = 2 * start if goes_on else 0
            length = max(len(target), _FIRST_REQUEST, min(doubled, _LARGEST_REQUEST))
            length = self._within_hdfs_block(length, len(target))
            self._held, self._held_from, start = memoryview(self._fetch(length)), self._offset, 0
        taken = self._held[start : start + len(target)]
        target[: len(taken)] = taken
        self._offset += len(taken)
        return len(taken)

    def _within_hdfs_block(self, length: int, wanted: int) -> int:
        """The next block may be on another node, and a split needs only its first line."""
        index = bisect_right(self._hdfs_ends, self._offset)
        if index == len(self._hdfs_ends):
            return length
        if index and self._offset == self._hdfs_ends[index - 1]:
            length = wanted
        return min(length, self._hdfs_ends[index] - self._offset)

    def close(self) -> None:
        if not self.closed:
            self._drop_next()
            self._ranges.close()
        super().close()


class PlannedFile(io.BufferedReader):
    """A seekable binary file that ends at its planned size."""

    def __init__(
        self,
        ranges: Ranges,
        planned: InputFile,
        count: Callable[[int], None],
        *,
        local: bool,
        slow: bool = False,
    ) -> None:
        self._is_slow = slow
        self._source = raw = _RawFile(ranges, planned, count, read_ahead=not local)
        super().__init__(raw, min(_LOCAL_BUFFER, planned.size + 1))
        self._ranges = ranges
        self.size = planned.size

    def will_read(self, start: int, end: int) -> None:
        """Says that these bytes will be read in order, so a slow store can be asked early."""
        if self._is_slow:
            # A split's reader looks at the byte before it, and finishes its last record.
            self._source.in_order = range(max(0, start - 1), min(end + _FIRST_REQUEST, self.size))
            if isinstance(self._ranges, PlannedRanges):
                self._ranges.will_read(self._source.in_order)

    @property
    def grew(self) -> bool:
        """Whether more has been appended, so that the last planned record may be cut short."""
        return self._ranges.grew()


class SmallFile(io.BytesIO):
    """A `PlannedFile` that takes one read. Among many, making the layers of one costs the most."""

    def __init__(self, store: Store, path: str, planned: InputFile) -> None:
        ranges = PlannedRanges(store, path, planned, check=False)
        try:
            super().__init__(ranges.read(0, planned.size))
            self.grew = ranges.grew()
        finally:
            ranges.close()
