"""`code:///KEY`: data that travels in the job's ConfigMap, beside its code."""

import os
from pathlib import Path

import xxhash

from mapreduce.protocol.plan import InputFile
from mapreduce.storage.disk_files import DiskInput
from mapreduce.storage.file_system import FileStore
from mapreduce.storage.store import FileInfo, OpenFile


class CodeStore(FileStore):
    """Each worker has its own copy, with its own times, so a file's version is its checksum."""

    files_can_grow = False

    def _version(self, path: str) -> str:
        return xxhash.xxh3_64_hexdigest(Path(self.real_path(path)).read_bytes())

    def _info(self, path: str, shown: str, status: os.stat_result) -> FileInfo:
        return super()._info(path, shown, status)._replace(version=self._version(path))

    def stamps(self, paths: list[str]) -> list[str]:
        return [""] * len(paths)

    def open(self, path: str, planned: InputFile) -> OpenFile:
        return _Copy(self.real_path(path), self._version(path))


class _Copy(DiskInput):
    def __init__(self, path: str, version: str) -> None:
        super().__init__(os.open(path, os.O_RDONLY))
        self._version = version

    def state(self) -> tuple[int, str]:
        return super().state()[0], self._version
