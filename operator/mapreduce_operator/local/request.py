"""A job to run on this machine, and how its paths map to folders here."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mapreduce.protocol.measures import PROFILE_VARIABLE
from mapreduce.protocol.s3_access import s3_accesses
from mapreduce.protocol.settings import Mounts, machine_cores
from mapreduce.protocol.work import Topology
from mapreduce.spec import JobSpec
from mapreduce.task_context import RecordFilter
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind, settings_of

NODE = socket.gethostname()


class RunListener:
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
    profile: bool = False
    record_filter: RecordFilter | None = None
    """For a sequential run that reads only some of its input."""

    @property
    def worker_count(self) -> int:
        cores, stated = machine_cores(), self.job.spec.workers
        return self.workers or min(cores, stated.count or stated.max or cores)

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

    def fit_workers(self, spec: JobSpec) -> None:
        """Turn the counts that suit a cluster into those of this machine."""
        spec.workers.count, cores = self.worker_count, machine_cores()
        for step in spec.steps or []:
            if step.workers and step.workers.max and not step.workers.count:
                step.workers.count = min(step.workers.max, self.workers or cores)
            if step.workers and step.workers.count:
                step.workers.count = min(step.workers.count, max(cores, self.workers or 0))
                # Its workers get another share of the machine, so they are of another kind.
                step.workers.resources = {"limits": {"cpu": cores / step.workers.count}}

    @property
    def environment(self) -> dict[str, str]:
        return self.environment_of(JOB_KIND)

    def environment_of(self, kind: WorkerKind) -> dict[str, str]:
        """A variable that a pod takes from a Secret comes from this process's environment."""
        spec = self.job.spec
        variables = [*(spec.workers.env or []), *(settings_of(spec, kind).env or [])]
        if self.profile:
            variables.append({"name": PROFILE_VARIABLE, "value": "1"})
        return {str(v["name"]): str(v["value"]) for v in variables if {"name", "value"} <= v.keys()}
