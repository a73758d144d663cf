"""A job to run on this machine, and how its paths map to folders here."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mapreduce.protocol.s3_access import s3_accesses
from mapreduce.protocol.settings import Mounts, machine_cores
from mapreduce.protocol.work import Topology
from mapreduce.task_context import RecordFilter
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.api.status import JobStatus

NODE = socket.gethostname()


class Watcher:
    """Hears what a run does. This one ignores it all."""

    def progress(self, status: JobStatus) -> None:
        pass

    def note(self, message: str) -> None:
        """Something about the run itself, such as why it starts afresh."""

    def printed(self, lines: str) -> None:
        """What tasks have printed."""


@dataclass(frozen=True)
class LocalRequest:
    job: MapReduceJob
    base: Path
    """The manifest's folder, as an absolute path."""
    volumes: Mapping[str, Path] = field(default_factory=dict)
    code_folder: Path | None = None
    """The keys of `code.configMap`. By default, the folder of that name beside the manifest."""
    workers: int | None = None
    sequential: bool = False
    retry: bool = False
    """Take up a failed run, and keep those of its finished steps that have not changed."""
    fresh: bool = False
    """Keep nothing of an interrupted run."""
    record_filter: RecordFilter | None = None
    """For a sequential run that reads only some of its input."""

    @property
    def worker_count(self) -> int:
        cores = machine_cores()
        return self.workers or min(cores, self.job.spec.workers.count or cores)

    @property
    def mounts(self) -> Mounts:
        spec = self.job.spec
        locations = [spec.locate(path) for _, path in spec.all_paths()]
        names = sorted({location.authority for location in locations if location.scheme == "pvc"})
        claims = {name: str(self.volumes.get(name, self.base / name).absolute()) for name in names}
        code = ""
        if spec.code and spec.code.config_map:
            folder = self.code_folder or self.base / spec.code.config_map.name
            code = str(folder) if folder.is_dir() else ""
        return Mounts(str(self.base), claims, {"/": "/"}, code, s3_accesses(spec, {}))

    @property
    def topology(self) -> Topology:
        spec = self.job.spec
        on_nodes = [f for f, _, s in spec.all_inputs() if spec.locate(s.path).scheme == "node"]
        return Topology(input_nodes={name: [NODE] for name in on_nodes})

    @property
    def environment(self) -> dict[str, str]:
        """A variable that a pod takes from a Secret comes from this process's environment."""
        variables = self.job.spec.workers.env or []
        return {str(v["name"]): str(v["value"]) for v in variables if {"name", "value"} <= v.keys()}
