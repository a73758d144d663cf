"""From a manifest's paths to stores and files."""

import heapq
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from posixpath import basename, join, normpath

from msgspec.structs import replace

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.remote import RemoteFiles
from mapreduce.protocol.s3_access import S3Access, access_to
from mapreduce.protocol.settings import Mounts
from mapreduce.spec.paths import Location
from mapreduce.storage.code_store import CodeStore
from mapreduce.storage.commit.committer import SUCCESS
from mapreduce.storage.file_system import FileStore, is_within
from mapreduce.storage.globs import Glob
from mapreduce.storage.planned_file import (
    PeerRanges,
    PlannedFile,
    PlannedRanges,
    SmallFile,
    edges_hash,
)
from mapreduce.storage.store import FileInfo, Store

NETWORK_SCHEMES = ("s3", "gs", "az", "abfss", "hdfs", "https", "http", "hf")
# Opening each of 100,000 files would take longer than the job. Only the newest are likely to grow.
MAX_HASHED_FILES = 2000
_OPENED_TOGETHER = 128
_SMALL_BYTES = 64 * 1024

InputFiles = list[InputFile]


class Storage:
    """Every store, as one worker sees it."""

    def __init__(
        self,
        mounts: Mounts,
        node: str,
        remote: RemoteFiles | None = None,
        host_nodes: Mapping[str, str] = {},
        *,
        stamps: bool = False,
    ) -> None:
        """With `stamps`, listed files get the stamps that a cache needs."""
        self._stamps = stamps
        self._mounts = mounts
        self._node = node
        self._remote = remote
        self._host_nodes = host_nodes
        self._stores: dict[tuple[str, str, S3Access | None], Store] = {}
        self.local_bytes = 0
        self.remote_bytes = 0

    def locate(self, path: str) -> tuple[Store, str]:
        """The store that an expanded path names, and the path within it."""
        location = _parse(path)
        area = self._node_root(location) if location.scheme == "node" else location.authority
        key = (location.scheme, area, access_to(path, self._mounts.s3))
        if key not in self._stores:
            self._stores[key] = self._connect(*key, path)
        return self._stores[key], location.path or "/"

    @property
    def warnings(self) -> Sequence[str]:
        return [store.warning for store in self._stores.values() if store.warning]

    def _node_root(self, location: Location) -> str:
        roots = [root for root in self._mounts.node_roots if is_within(location.path, root)]
        if not roots:
            raise JobError(f"{location} is not under a folder that is mounted from the node")
        return max(roots, key=len)

    def _connect(self, scheme: str, area: str, s3: S3Access | None, path: str) -> Store:
        """A store on the network loads its library only when it is named."""
        match scheme:
            case "":
                return FileStore("", self._mounts.base)
            case "node":
                mount = self._mounts.node_roots[area]
                return FileStore("node://", mount, area.rstrip("/"), confined=True)
            case "pvc" if area in self._mounts.claims:
                return FileStore(f"pvc://{area}", self._mounts.claims[area])
            case "pvc":
                raise JobError(f"{path}: the claim {area} is not mounted on this worker")
            case "code" if self._mounts.code:
                return CodeStore("code://", self._mounts.code)
            case "code":
                raise JobError(f"{path} names a key of code.configMap, which the job lacks")
            case "s3":
                from mapreduce.storage.s3.s3_store import S3Store

                return S3Store(area, s3)
            case "gs":
                from mapreduce.storage.cloud.gcs_store import GcsStore

                return GcsStore(area)
            case "az" | "abfss":
                from mapreduce.storage.cloud.azure_store import AzureStore

                return AzureStore(scheme, area)
            case "hdfs":
                from mapreduce.storage.hdfs.hdfs_store import HdfsStore

                return HdfsStore(area, self._node, self._host_nodes)
            case "https" | "http":
                from mapreduce.storage.web.http_store import HttpStore

                return HttpStore(f"{scheme}://{area}")
            case "hf":
                from mapreduce.storage.web.hub_store import HubStore

                return HubStore(area)
        raise JobError(f"{path}: {scheme}:// does not name a store")

    def find(self, location: Location) -> InputFile | None:
        """The one file of exactly this name."""
        store, path = self.locate(str(location))
        file = store.find(path, location.query)
        return replace(file, stamp=store.stamps([path])[0]) if file and self._stamps else file

    def list(self, path: str, *, markers: bool = False) -> InputFiles:
        """The files that a file's name, a folder or a glob stands for, in path order.

        With `markers`, they are followed by the bare names of those left out for starting with `_`.
        """
        store, inner = self.locate(path)
        glob = Glob(inner)
        if not glob.has_wildcard and (single := store.stat(inner)):
            return self._input_files(store, [single])
        start = join(glob.folder, "")
        infos, left_out = [], []
        wanted = partial(glob.wants, markers=True) if markers else glob.wants
        for below, size, version in store.walk(glob.folder, wanted, starting=glob.starting):
            if "_" in below and glob.leaves_out(basename(below)):
                left_out.append(below)
            else:
                infos.append(FileInfo(start + below, size, version))
        if markers and glob.has_wildcard and not infos and _is_empty_output(store, start):
            left_out.append(SUCCESS)
        names = (store.name(start + below).encode(errors="replace").decode() for below in left_out)
        return self._input_files(store, sorted(infos)) + [InputFile(n, 0) for n in sorted(names)]

    def _input_files(self, store: Store, infos: Sequence[FileInfo]) -> InputFiles:
        nodes = (self._node,) if store.prefix == "node://" else ()
        # Planning compares replicas by their hashes, so on a node every file has one.
        hashed = infos if nodes else _newest(infos) if store.files_can_grow else []
        hashes = {info.path: edges_hash(store, info) for info in hashed if info.size}
        files = []
        for path, size, version in infos:
            name, edges = _checked_name(store.name(path)), hashes.get(path, 0)
            files.append(InputFile(name, size, version, edges, nodes, store.hdfs_blocks(path)))
        if not self._stamps:
            return files
        stamps = store.stamps([info.path for info in infos])
        return [replace(file, stamp=stamp) for file, stamp in zip(files, stamps, strict=True)]

    def read_for_peer(self, file: InputFile, offset: int, length: int) -> bytes:
        """Bytes for a peer. There are some past the planned size only if the file grew."""
        with closing(PlannedRanges(*self.locate(file.path), file)) as ranges:
            return ranges.read(offset, max(0, min(length, file.size + 1 - offset)))

    def open(self, file: InputFile) -> PlannedFile:
        if file.nodes and self._node not in file.nodes:
            if self._remote is None:
                raise InfrastructureError(f"{file.path} is only on {', '.join(file.nodes)}")
            return PlannedFile(
                PeerRanges(self._remote, file), file, partial(self._count, False), local=False
            )
        store, path = self.locate(file.path)
        ranges = PlannedRanges(store, path, file)

        def count(length: int) -> None:
            self._count(store.is_local or ranges.served_locally, length)

        return PlannedFile(ranges, file, count, local=store.is_local, slow=store.has_slow_requests)

    def open_each(
        self, files: InputFiles, *, bare: bool = False
    ) -> Iterator[PlannedFile | SmallFile]:
        """Files of one store, in order. Where requests are slow, many start to be read at once.

        A `bare` file may lack what only users' code asks for, such as `name` and `peek`.
        """
        store = self.locate(files[0].path)[0] if len(files) > 1 and not files[0].nodes else None
        if bare and store and store.is_local:
            for file in files:
                if file.size > _SMALL_BYTES:
                    yield self.open(file)
                else:
                    self.local_bytes += file.size
                    yield SmallFile(store, file.path.removeprefix(store.prefix), file)
            return
        if store is None or not store.has_slow_requests:
            yield from map(self.open, files)
            return

        def started(file: InputFile) -> PlannedFile:
            source = self.open(file)
            source.peek()
            return source

        for first in range(0, len(files), _OPENED_TOGETHER):
            # No thread is left running beside the user's code, which may fork.
            yield from [*store.each(started, files[first : first + _OPENED_TOGETHER], small=True)]

    def _count(self, is_local: bool, length: int) -> None:
        if is_local:
            self.local_bytes += length
        else:
            self.remote_bytes += length

    def fetch(self, file: InputFile, destination: Path) -> None:
        """Copy a file to this worker's disk. It appears there whole or not at all."""
        destination.parent.mkdir(parents=True, exist_ok=True)
        draft = destination.with_name(f".fetching-{os.getpid()}")
        try:
            with self.open(file) as source, draft.open("wb") as copy:
                shutil.copyfileobj(source, copy, 1024 * 1024)
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)

    def overlaps(self, input_path: str, output_path: str) -> bool:
        """Whether the output folder holds the input, or lies where the input looks for files."""
        glob = Glob(input_path)
        source, output = self._canonical(glob.folder), self._canonical(output_path)
        if is_within(source, output):
            return True
        if not is_within(output, source):
            return False
        return not glob.has_wildcard or glob.wants(output[len(source) :].strip("/"), True)

    def holds(self, folder: str, path: str) -> bool:
        return is_within(self._canonical(path), self._canonical(folder))

    def first_within(self, files: InputFiles, folder: str) -> str | None:
        outer = self._canonical(folder)
        return next((f.path for f in files if is_within(self._canonical(f.path), outer)), None)

    def has_linked_to(self, output_path: str) -> bool:
        """Whether a listing so far has followed a link into the output folder, or to around it."""
        output = self._canonical(output_path)
        return any(
            is_within(target, output) or is_within(output, target)
            for store in self._stores.values()
            if isinstance(store, FileStore)
            for target in store.link_targets
        )

    def _canonical(self, path: str) -> str:
        location = _parse(path)
        if location.scheme in ("", "pvc", "node"):
            # What is not mounted here can still be compared by name.
            with suppress(JobError):
                store, _ = self.locate(path)
                assert isinstance(store, FileStore)
                return os.path.realpath(store.real_path(location.path))
        start = f"{location.scheme}://{location.authority}"
        if location.scheme in NETWORK_SCHEMES:
            start = self.locate(path)[0].identity
        return start + normpath("/" + location.path.strip("/"))


def _parse(path: str) -> Location:
    try:
        return Location.parse(path)
    except ValueError as error:
        raise JobError(str(error)) from None


def _is_empty_output(store: Store, folder: str) -> bool:
    return bool(store.stat(folder + SUCCESS)) and not any(store.walk(folder, Glob(folder).wants))


def _checked_name(name: str) -> str:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise JobError(f"the file name {os.fsencode(name)!r} is not UTF-8: rename it") from None
    return name


def _newest(infos: Sequence[FileInfo]) -> list[FileInfo]:
    # Versions are times in decimal, so a longer one is later.
    return heapq.nlargest(MAX_HASHED_FILES, infos, key=lambda e: (len(e.version), e.version))
