"""Finds the files behind a manifest's path, on whichever nodes hold them."""

from msgspec.structs import replace

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.work import PlanJob
from mapreduce.storage import Storage
from mapreduce.tasks.context import TaskContext


class Listing:
    def __init__(self, work: PlanJob, context: TaskContext, storage: Storage) -> None:
        self._topology = work.topology
        self._live = {*work.live_nodes, context.node}
        self._context = context
        self._storage = storage

    def input_files(self, field: str, path: str, copies: int | None) -> list[InputFile]:
        """In order of path, then node."""
        nodes = self._nodes_of(field, path)
        if not nodes:
            return self._storage.list(path)
        if len(nodes) == 1 and not self._context.settings.job.namespace:
            copies = 1  # One machine is a single node, whatever the cluster would hold.
        down = [node for node in nodes if node not in self._live]
        if len(down) >= min(copies or 1, len(nodes)):
            raise InfrastructureError(
                f"{field}: no worker runs on {', '.join(down)} to list {path}"
            )
        by_path = self._replicas(path, [node for node in nodes if node in self._live])
        if copies == 1:
            return [file for replicas in by_path for file in replicas]
        return [_one_file(field, replicas, copies, down) for replicas in by_path]

    def side_files(self, field: str, path: str) -> list[InputFile]:
        """What an entry of `files` names. Any node that has a file may supply it."""
        nodes = self._nodes_of(field, path)
        if not nodes:
            return self._storage.list(path)
        live = [node for node in nodes if node in self._live]
        files = [_replicated(field, replicas) for replicas in self._replicas(path, live)]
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

    def _replicas(self, path: str, nodes: list[str]) -> list[list[InputFile]]:
        """For each path in order, the file that each node has there."""

        def list_on(node: str) -> list[InputFile]:
            here = node == self._context.node
            files = self._storage.list(path) if here else self._context.remote.list(node, path)
            self._context.progress.tick()
            return [replace(file, nodes=(node,)) for file in files]

        by_path: dict[str, list[InputFile]] = {}
        for node in nodes:
            for file in list_on(node):
                by_path.setdefault(file.path, []).append(file)
        return [by_path[name] for name in sorted(by_path)]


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


def _replicated(field: str, replicas: list[InputFile]) -> InputFile:
    first = replicas[0]
    if len(replicas) == 1:
        return first
    for other in replicas[1:]:
        if (other.size, other.fingerprint) != (first.size, first.fingerprint):
            what = "size" if other.size != first.size else "content"
            raise JobError(
                f"{field}: the replicas of {first.path} differ in {what}: {first.size} bytes on "
                f"{first.nodes[0]}, and {other.size} bytes on {other.nodes[0]}"
            )
    # Each replica has a modification time of its own.
    versions = ",".join(file.version for file in replicas)
    return replace(first, version=versions, nodes=tuple(file.nodes[0] for file in replicas))
