"""A bundle's files, in its stage's folder, whose seal or clean-up removes them.

A bundle is one byte stream, cut into files of `FILE_BYTES` that can be written side by side. It
goes by partition, so a reducer reads one range, however many map tasks there are: the segments,
and then their headers as kept work. One more file says where each of those begins.
"""

import shutil
import struct
from collections.abc import Iterator, Mapping
from contextlib import closing

from msgspec.structs import replace

from mapreduce.errors import InfrastructureError
from mapreduce.output.kept_work import pack_kept, unpack_kept
from mapreduce.output.output_folder import OutputFolder
from mapreduce.protocol.intermediates import MapOutput, SegmentHeader
from mapreduce.protocol.plan import InputFile
from mapreduce.storage.file_system import FileStore
from mapreduce.storage.store import VersionError

FILE_BYTES = 8 * 2**20
_PREFIX = "bundle-"
_BOUNDS = struct.Struct("<QQQ")


def bundle_files(name: str, outputs: Mapping[int, MapOutput]) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content, for the outputs of the map tasks with these indexes."""
    pending, files, table = bytearray(), 0, bytearray()
    for data, is_start in _contents(name, outputs):
        if is_start:
            table += (files * FILE_BYTES + len(pending)).to_bytes(8, "little")
        pending += data
        while len(pending) >= FILE_BYTES:
            yield f"{name}-{files}", bytes(memoryview(pending)[:FILE_BYTES])
            del pending[:FILE_BYTES]
            files += 1
    yield f"{name}-{files}", bytes(pending)
    yield name, bytes(table)


def _contents(name: str, outputs: Mapping[int, MapOutput]) -> Iterator[tuple[bytes, bool]]:
    """The bundle's bytes, and whether the table points at them."""
    columns = sorted({column for output in outputs.values() for column in output.columns})
    for partition in range(next(iter(outputs.values())).partitions):
        yield b"", True
        headers: list[SegmentHeader] = []
        for index, output in outputs.items():
            start, header = output.locate(index, partition)
            headers.append(replace(header, columns=[] if headers else columns))
            for offset in range(start, end := start + header.length, FILE_BYTES):
                length = min(FILE_BYTES, end - offset)
                # What is missing from the disk will fail the reducer's checksum.
                yield output.read(offset, length).ljust(length), False
        yield pack_kept((name, partition, headers)), True
    yield b"", True


class BundleFolder:
    """Reading raises one of `FAILURES` for whatever is missing or damaged."""

    def __init__(self, output: OutputFolder, stage: int) -> None:
        self._output, self._store, self._folder = output, output.store, output.stage_folder(stage)

    def write(self, name: str, data: bytes) -> None:
        store, folder = self._store, self._folder
        store.make_folder(folder)
        self._require_room()
        store.put(f"{folder}/{_PREFIX}{name}", data)
        if self._output.commit_right() is None:
            # The job's clean-up may have passed, and will not come back for this.
            store.remove(folder, [_PREFIX + name])
            store.remove_if_empty(folder)
            raise self._output.commit_right_lost()

    def locate(self, name: str, partition: int) -> tuple[int, list[SegmentHeader]]:
        """Where a partition's segments begin, and what they are."""
        start, middle, end = _BOUNDS.unpack(self._read_file(name, 16 * partition, _BOUNDS.size))
        kept = bytearray()
        while (missing := end - middle - len(kept)) > 0:
            kept += self.read(name, middle + len(kept), missing)
        found = unpack_kept(kept, tuple[str, int, list[SegmentHeader]])
        if found is None or found[:2] != (name, partition):
            raise InfrastructureError(f"the bundle {name} is damaged")
        return start, found[2]

    def read(self, name: str, offset: int, most: int) -> bytes:
        """It stops at the end of a file."""
        number, start = divmod(offset, FILE_BYTES)
        return self._read_file(f"{name}-{number}", start, min(most, FILE_BYTES - start))

    def _read_file(self, name: str, offset: int, length: int) -> bytes:
        path = f"{self._folder}/{_PREFIX}{name}"
        shown = self._store.name(path)
        try:
            with closing(self._store.open(path, InputFile(shown, offset + length))) as file:
                data = file.read(offset, length)
        except VersionError:
            data = b""
        if len(data) != length:
            raise InfrastructureError(f"{shown} is cut short")
        return data

    def _require_room(self) -> None:
        """Bundles take at most half of a disk's room, since the stage's output needs it more."""
        if isinstance(self._store, FileStore):
            files = sum(name.startswith(_PREFIX) for name in self._store.names(self._folder))
            if shutil.disk_usage(self._store.real_path(self._folder)).free < files * FILE_BYTES:
                raise InfrastructureError(f"{self._output.name} has too little room")
