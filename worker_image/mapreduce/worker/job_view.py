"""A worker's copy of what the master has told it about the job."""

import contextlib
import hashlib
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path

import msgspec
from pydantic import ValidationError

from mapreduce.protocol.control import EXIT_SECONDS, OUTDATED, JobUpdate
from mapreduce.protocol.plan import JobPlan, StagePlan, unpack
from mapreduce.protocol.work import Abandon, Plan, Work
from mapreduce.spec import JobSpec
from mapreduce.spec.base import to_seconds


class RefusedError(Exception):
    """This worker can never work for this master."""


def _read_spec(text: bytes) -> JobSpec:
    """The master has accepted it, so what is wrong with it here came with a later release."""
    try:
        return JobSpec.model_validate_json(text)
    except ValidationError as error:
        field = "".join(f"[{p}]" if type(p) is int else f".{p}" for p in error.errors()[0]["loc"])
        advice = "Build workers.image from the operator's image"
        raise RefusedError(f"{OUTDATED}{field}. {advice}") from None


class JobView:
    """The spec and the plans are kept as files, so that slots can read them when they need to."""

    def __init__(self, job_update: JobUpdate, scratch: Path) -> None:
        self.job_update = job_update
        self.spec = _read_spec(job_update.spec)
        self.worker_timeout = to_seconds(self.spec.faults.worker_timeout)
        self.task_timeout = to_seconds(self.spec.faults.task_timeout)
        self.exit_seconds = min(EXIT_SECONDS, self.task_timeout)
        self._folder = scratch / "plans"
        self.spec_file = str(self._folder / hashlib.sha256(job_update.spec).hexdigest()[:16])
        self.job_plan_file, self.stage_plan_file = (
            str(self._folder / name) if name else ""
            for name in (job_update.job_plan, job_update.stage_plan)
        )
        self._unwritten: dict[Path, bytes] = {}

    async def download(self, fetch_plan: Callable[[str], Awaitable[bytes]]) -> None:
        files = [Path(f) for f in (self.spec_file, self.job_plan_file, self.stage_plan_file) if f]
        for stale in set(self._folder.glob("*")).difference(files):
            stale.unlink()
        for file in files:
            if file.exists():
                continue
            data = self.job_update.spec
            if str(file) != self.spec_file:
                data = msgspec.msgpack.decode(await fetch_plan(file.name), type=Plan).body
            self._unwritten[file] = data
        # A full disk is for a task to report. The worker's death would not say why.
        with contextlib.suppress(OSError):
            self._write()

    def files_for(self, work: Work | None) -> tuple[str, str, str]:
        """The spec and the two plans. Cleaning up needs no plan, so a full disk cannot stop it."""
        if isinstance(work, Abandon) and self._unwritten and Path(self.spec_file).exists():
            return self.spec_file, "", ""
        self._write()
        return self.spec_file, self.job_plan_file, self.stage_plan_file

    def _write(self) -> None:
        for file in list(self._unwritten):
            self._folder.mkdir(exist_ok=True)
            partial = file.with_suffix(".partial")
            partial.write_bytes(self._unwritten[file])
            partial.rename(file)
            del self._unwritten[file]

    @cached_property
    def manifest_paths(self) -> set[str]:
        spec = self.spec
        return {str(spec.locate(path)) for name, path in spec.all_paths() if name != "output.path"}

    def may_list(self, path: str) -> bool:
        """A path that the job reads, or one below it, as a line of a `list` is."""
        folders = tuple(own.rstrip("/") + "/" for own in self.manifest_paths)
        is_below = path.startswith(folders) and ".." not in path.split("/")
        return is_below or path in self.manifest_paths

    @cached_property
    def output_node(self) -> str:
        """The only node that mounts the output, if there is just one."""
        return unpack(Path(self.job_plan_file).read_bytes(), JobPlan).output_node

    @cached_property
    def planned_paths(self) -> set[str]:
        paths: set[str] = set()
        if self.job_plan_file:
            job = unpack(Path(self.job_plan_file).read_bytes(), JobPlan)
            for files in (*job.inputs.values(), *job.files.values()):
                paths.update(file.path for file in files)
        if self.stage_plan_file:
            stage = unpack(Path(self.stage_plan_file).read_bytes(), StagePlan)
            paths.update(file.path for file in stage.files)
        return paths
