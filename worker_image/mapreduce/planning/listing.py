"""Finds the files behind a manifest's path, on whichever nodes hold them."""

from posixpath import basename, join, splitext

from msgspec.structs import replace

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.formats.compression import compression_of
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import PlanJob
from mapreduce.spec.paths import Location
from mapreduce.storage import Storage
from mapreduce.storage.commit.committer import SUCCESS
from mapreduce.storage.globs import Glob
from mapreduce.task_context import TaskContext


class Listing:
    def __init__(self, work: PlanJob, context: TaskContext, storage: Storage) -> None:
        self._topology = work.topology
        self._live = {*work.live_nodes, context.node}
        self._context = context
        self._storage = storage

    def input_files(self, field: str, path: str, copies: int | None) -> list[InputFile]:
        """In order of path, then node. Only a finished output may have none."""
        left_out: list[str] = []
        if nodes := self._nodes_of(field, path):
            files = self._on_nodes(field, path, copies, nodes, left_out)
        else:
            files = _taken(path, self._storage.list(path, markers=True), left_out)
        _refuse_hidden_data(field, path, files, left_out)
        is_finished = SUCCESS in map(basename, left_out) and not any(map(_extension, left_out))
        if not (files or is_finished):
            raise no_files(f"{field}.path", path)
        return files

    def _on_nodes(
        self, field: str, path: str, copies: int | None, nodes: list[str], left_out: list[str]
    ) -> list[InputFile]:
        if len(nodes) == 1 and not self._context.settings.job.namespace:
            copies = 1  # One machine is a single node, whatever the cluster would hold.
        down = [node for node in nodes if node not in self._live]
        if len(down) >= min(copies or 1, len(nodes)):
            raise InfrastructureError(
                f"{field}: no worker runs on {', '.join(down)} to list {path}"
            )
        by_path = self._replicas(path, [node for node in nodes if node in self._live], left_out)
        if copies == 1:
            return [file for replicas in by_path for file in replicas]
        return [_one_file(field, replicas, copies, down) for replicas in by_path]

    def find(self, field: str, location: Location) -> InputFile | None:
        """The one file of exactly this name, even on a claim that only another node has."""
        path = str(location)
        if not self._nodes_of(field, path):
            return self._storage.find(location)
        return next((f for f in self._on_any_node(field, path, []) if f.path == path), None)

    def side_files(self, field: str, path: str) -> list[InputFile]:
        """What an item of `files` names. Markers have no extension, unlike `__init__.py`."""
        left_out: list[str] = []
        files = self._on_any_node(field, path, left_out)
        if not Glob(path).refuses_underscores:
            for name in sorted(set(filter(_extension, left_out))):
                files += self._on_any_node(field, name, [])
        return files

    def _on_any_node(self, field: str, path: str, left_out: list[str]) -> list[InputFile]:
        nodes = self._nodes_of(field, path)
        if not nodes:
            return _taken(path, self._storage.list(path, markers=True), left_out)
        live = [node for node in nodes if node in self._live]
        by_path = self._replicas(path, live, left_out)
        _refuse_partial_copies(field, by_path)
        files = [_replicated(field, replicas) for replicas in by_path]
        if not files and (down := sorted(set(nodes) - self._live)):
            raise InfrastructureError(
                f"{field}: no worker runs on {', '.join(down)} to list {path}"
            )
        return files

    def _nodes_of(self, field: str, path: str) -> list[str]:
        """The nodes to ask. None when every worker sees the same files."""
        scheme, _, rest = path.partition("://")
        if scheme == "node" and rest:
            return sorted(set(self._topology.input_nodes.get(field) or self._live))
        node = self._topology.claim_nodes.get(rest.partition("/")[0]) if scheme == "pvc" else None
        return [node] if node else []

    def _replicas(self, path: str, nodes: list[str], left_out: list[str]) -> list[list[InputFile]]:
        """For each path in order, the file that each node has there."""
        by_path: dict[str, list[InputFile]] = {}
        for node in nodes:
            if node == self._context.node:
                files = self._storage.list(path, markers=True)
            elif self._context.remote is None:
                raise InfrastructureError(f"no worker on {node} can list {path}")
            else:
                files = self._context.remote.list(node, path)
            self._context.progress.tick()
            for file in _taken(path, files, left_out):
                by_path.setdefault(file.path, []).append(replace(file, nodes=(node,)))
        return [by_path[name] for name in sorted(by_path)]


def _taken(path: str, listed: list[InputFile], left_out: list[str]) -> list[InputFile]:
    """Parts a listing from its markers, which go to `left_out`."""
    glob, end = Glob(path), len(listed)
    while end and glob.leaves_out(basename(listed[end - 1].path)):
        end -= 1
    left_out += (file.path for file in listed[end:])
    return listed[:end]


def _extension(path: str) -> str:
    return (splitext(compression_of(path)[1])[1] or splitext(path)[1]).lower()


def _refuse_hidden_data(field: str, path: str, files: list[InputFile], left_out: list[str]) -> None:
    suspects = [name for name in left_out if _extension(name)]
    if not suspects or Glob(path).refuses_underscores:
        return
    extensions = {_extension(file.path) for file in files}
    for name in suspects:
        if _extension(name) in extensions:
            ending = splitext(name)[1]
            verb, start = ("end it in", "") if "*" in path else ("set it to", join(path, "**/"))
            raise JobError(
                f"{field}.path: {name} starts with _, as markers do, but has the data's extension: "
                f'{verb} "{start}*{ending}" to read such files, or "{start}[!_]*" to leave them out'
            )


def no_files(field: str, path: str) -> JobError:
    return JobError(
        f"{field}: no files found at {path}: it does not exist, is empty, or holds only names "
        "that start with _ or ., which are skipped"
        + ("; the only wildcards are * and **" if set(path) & set("?[{") else "")
    )


def _one_file(
    field: str, replicas: list[InputFile], copies: int | None, down: list[str]
) -> InputFile:
    path, holders = replicas[0].path, ", ".join(file.nodes[0] for file in replicas)
    if copies is None and len(replicas) > 1:
        raise JobError(
            f"{path} is on several nodes ({holders}): set {field}.copies to the number of replicas "
            "if these are one file, or to 1 if each node's files are its own"
        )
    if copies is not None and len(replicas) < copies - len(down):
        absent = f", even allowing for {', '.join(down)}, which could not be asked" if down else ""
        raise JobError(
            f"{path} is only on {holders}, which is fewer than {field}.copies: {copies}{absent}. "
            "Other files may be missing altogether: restore the replicas, or correct copies"
        )
    return _replicated(field, replicas)


def _refuse_partial_copies(field: str, by_path: list[list[InputFile]]) -> None:
    """Or what the job gets would depend on which nodes have a worker."""
    holders = {file.nodes[0] for replicas in by_path for file in replicas}
    for replicas in by_path:
        if lacking := holders - {file.nodes[0] for file in replicas}:
            raise JobError(
                f"{field}: {replicas[0].path} is missing on {min(lacking)}: a node that has any "
                "of these files must have them all"
            )


def _replicated(field: str, replicas: list[InputFile]) -> InputFile:
    first = replicas[0]
    if len(replicas) == 1:
        return first
    for other in replicas[1:]:
        if (other.size, other.edges_hash) != (first.size, first.edges_hash):
            what = "size" if other.size != first.size else "content"
            raise JobError(
                f"{field}: the replicas of {first.path} differ in {what}: {first.size} bytes on "
                f"{first.nodes[0]}, and {other.size} bytes on {other.nodes[0]}"
            )
    # Each replica has a modification time of its own.
    versions = ",".join(file.version for file in replicas)
    stamp, nodes = "".join(file.stamp for file in replicas), (file.nodes[0] for file in replicas)
    return replace(first, version=versions, stamp=stamp, nodes=tuple(nodes))
