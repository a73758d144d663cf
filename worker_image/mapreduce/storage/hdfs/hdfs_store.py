"""`hdfs://`."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from posixpath import basename, dirname, join, normpath
from typing import Any

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import HdfsBlock, InputFile
from mapreduce.storage.hdfs.hdfs_client import HdfsConnection, explaining_errors
from mapreduce.storage.hdfs.hdfs_files import HdfsInput, HdfsOutput, missing_block
from mapreduce.storage.hdfs.site import Site
from mapreduce.storage.hdfs.web import BlockLocation, UnavailableError
from mapreduce.storage.store import FileInfo, NewFile, OpenFile, RenamingStore, Wanted

_LOCK_SECONDS = 90
"""Longer than a lease, which lasts a minute."""


def _normal(path: str) -> str:
    return normpath("/" + path.lstrip("/"))


class HdfsStore(RenamingStore):
    files_can_grow = True

    def __init__(self, authority: str, node: str, host_nodes: Mapping[str, str]) -> None:
        site = Site.load()
        authority = site.authority(authority)
        super().__init__(f"hdfs://{authority}")
        self._hdfs = HdfsConnection.shared(site, authority)
        self._client = self._hdfs.client
        self._node, self._host_nodes = node, host_nodes
        self._locates = bool(host_nodes)
        self._listed: dict[str, tuple[int, int]] = {}
        """The size and block size of each file that was found."""

    def _status(self, path: str) -> Any:
        with suppress(FileNotFoundError), explaining_errors("read", self.name(path)):
            try:
                return self._client.get_file_info(_normal(path))
            except RuntimeError as error:
                if "is not a directory" not in str(error):
                    raise
        return None

    def _info(self, shown: str, status: Any) -> FileInfo:
        self._listed[status.path] = status.length, status.blocksize
        return FileInfo(shown, status.length, str(status.modification_time))

    def stat(self, path: str) -> FileInfo | None:
        status = self._status(path)
        return None if status is None or status.isdir else self._info(path, status)

    def _children(self, folder: str) -> list[Any]:
        with suppress(FileNotFoundError), explaining_errors("list", self.name(folder)):
            listed = self._client.list_status(_normal(folder))
            return [status for status in listed if _normal(status.path) != _normal(folder)]
        return []

    def walk(
        self, folder: str, wanted: Wanted, *, starting: str = "", follow_links: bool = True
    ) -> Iterator[FileInfo]:
        pending = [""]
        while pending:
            below = pending.pop()
            for status in self._children(join(folder, below)):
                relative = below + basename(status.path)
                if not wanted(relative, status.isdir):
                    continue
                if status.isdir:
                    pending.append(relative + "/")
                else:
                    yield self._info(relative, status)

    def names(self, folder: str) -> list[str]:
        return [basename(status.path) for status in self._children(folder)]

    def hdfs_blocks(self, path: str) -> tuple[HdfsBlock, ...]:
        size, step = self._listed[_normal(path)]
        if self._locates and size:
            try:
                located = self._hdfs.web.block_locations(_normal(path))
                return tuple(
                    self._block_on_nodes(path, each) for each in located if each.offset < size
                )
            except UnavailableError as error:
                self._locates = False
                self.warning = f"{self.prefix} is read without regard to locality: {error}"
        return tuple(
            HdfsBlock(start, min(step, size - start), ()) for start in range(0, size, step)
        )

    def _block_on_nodes(self, path: str, location: BlockLocation) -> HdfsBlock:
        if not location.names:
            raise missing_block(self.name(path), location.offset)
        on_nodes: dict[str, str] = {}
        for name, host in sorted(zip(location.names, location.hosts, strict=True)):
            known_as = (name, name.rpartition(":")[0], host, host.partition(".")[0])
            if node := next(filter(None, map(self._host_nodes.get, known_as)), None):
                on_nodes.setdefault(node, name)
        others = sorted(set(location.names) - set(on_nodes.values()))
        datanodes = (*on_nodes.values(), *others) if on_nodes else ()
        return HdfsBlock(location.offset, location.length, tuple(on_nodes), datanodes)

    def open(self, path: str, planned: InputFile) -> OpenFile:
        return HdfsInput(
            self._hdfs, _normal(path), self.name(path), planned.hdfs_blocks, self._node
        )

    def get(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            if found := self.stat(path):
                with explaining_errors("read", self.name(path)):
                    return bytes(self._client.read(_normal(found.path)).read())
        return None

    def create(self, path: str) -> NewFile:
        return HdfsOutput(self._hdfs, _normal(path), self.name(path))

    def _put_by_rename(self, path: str, data: bytes, *, overwrite: bool) -> None:
        draft = join(dirname(path), f".draft-{secrets.token_hex(8)}")
        file = self.create(draft)
        try:
            file.write(data)
            file.finish()
            with explaining_errors("write", self.name(path)):
                self._client.rename(_normal(draft), _normal(path), overwrite)
        except BaseException:
            with suppress(InfrastructureError):
                file.discard()
            raise

    def put(self, path: str, data: bytes) -> None:
        self._put_by_rename(path, data, overwrite=True)

    def put_new(self, path: str, data: bytes) -> bool:
        with suppress(FileExistsError):
            self._put_by_rename(path, data, overwrite=False)
            return True
        return False

    def _lease(self, lock: str) -> Any:
        """A file has one writer at a time, and the lease of a dead one runs out."""
        from hdfs_native import WriteOptions

        with suppress(FileExistsError), explaining_errors("write", self.name(lock)):
            return self._client.create(lock, WriteOptions(create_parent=False))
        with (
            suppress(FileExistsError, FileNotFoundError),
            explaining_errors("write", self.name(lock)),
        ):
            return self._client.append(lock)
        return None

    @contextmanager
    def _locked(self, path: str) -> Iterator[None]:
        lock = _normal(join(dirname(path), f".{basename(path)}.lock"))
        deadline = time.monotonic() + _LOCK_SECONDS
        while (lease := self._lease(lock)) is None:
            if time.monotonic() > deadline:
                raise InfrastructureError(f"another worker holds {self.name(lock)}")
            time.sleep(0.1)
        try:
            yield
        finally:
            self.remove(dirname(lock), [basename(lock)])
            del lease  # Until now, the client renewed it.

    def swap(self, path: str, expected: bytes, data: bytes | None) -> bool:
        with suppress(FileNotFoundError), self._locked(path):
            if self.get(path) == expected:
                if data is None:
                    self.remove(dirname(path), [basename(path)])
                else:
                    self.put(path, data)
                return True
        return False

    def remove(self, folder: str, names: Iterable[str]) -> None:
        for name in names:
            with explaining_errors("remove", self.name(f"{folder}/{name}")):
                self._client.delete(_normal(f"{folder}/{name}"), True)

    def make_folder(self, path: str) -> bool:
        if status := self._status(path):
            if not status.isdir:
                raise JobError(f"{self.name(path)} is a file, not a folder")
            return False
        with explaining_errors("make the folder", self.name(path)):
            self._client.mkdirs(_normal(path))
        return True

    def remove_if_empty(self, folder: str) -> None:
        with suppress(OSError, RuntimeError):
            self._client.delete(_normal(folder), False)

    def move(self, source: str, target: str) -> bool:
        with (
            suppress(FileNotFoundError),
            explaining_errors(f"move {self.name(source)} to", self.name(target)),
        ):
            self._client.rename(_normal(source), _normal(target), True)
            return True
        return False

    def sync_folder(self, folder: str) -> None:
        """The NameNode's log is durable before it answers."""
