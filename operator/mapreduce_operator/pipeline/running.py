"""Where pipelines run, here or on a cluster, and how their results come back."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.pipeline.operation import Operation
from mapreduce.protocol.settings import Mounts
from mapreduce.spec.paths import INPUT_SCHEMES, Location
from mapreduce.usercode.digest import digest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.client.python_api import AnyPath, JobFailed, run, submit
from mapreduce_operator.client.target import Target
from mapreduce_operator.client.with_cache import cache_fields
from mapreduce_operator.local.run_folder import RunFolder, runs_folder
from mapreduce_operator.pipeline.compiler import PipelineStep, compile_steps
from mapreduce_operator.pipeline.graph import Json, Vertex
from mapreduce_operator.pipeline.job import PipelineJob

_RESULTS_FOLDER = "_mapreduce-results"


@dataclass(frozen=True)
class Settings:
    spec: Json = field(default_factory=dict)
    name: str | None = None
    progress: bool = True
    temporary: str | None = None
    target: Target | None = None
    """None for this machine."""
    volumes: Mapping[str, AnyPath] = field(default_factory=dict)
    sequential: bool = False


_current = ContextVar("settings", default=Settings())  # noqa: B039


@contextmanager
def _using(settings: Settings) -> Iterator[None]:
    token = _current.set(settings)
    try:
        yield
    finally:
        _current.reset(token)


def here(
    *,
    volumes: Mapping[str, AnyPath] | None = None,
    sequential: bool = False,
    name: str | None = None,
    progress: bool = True,
    **spec: Any,
) -> AbstractContextManager[None]:
    """Inside the block, pipelines run on this machine with these settings.

    `volumes` and `sequential` are as for `run`. The rest is as for `cluster`.
    """
    return _using(Settings(spec, name, progress, volumes=volumes or {}, sequential=sequential))


def cluster(
    namespace: str | None = None,
    *,
    context: str | None = None,
    kubeconfig: AnyPath | None = None,
    temporary: str | None = None,
    name: str | None = None,
    progress: bool = True,
    **spec: Any,
) -> AbstractContextManager[None]:
    """Inside the block, pipelines run on a cluster.

    `spec` takes `requirements`, and the job's own fields, such as `workers`, `files` and `cache`.
    Results that are not written pass through the folder `temporary`, which by default is in the
    claim or bucket of the first input.
    """
    target = Target(namespace, context, Path(kubeconfig) if kubeconfig else None)
    return _using(Settings(spec, name, progress, temporary, target))


def job_for(
    steps: list[PipelineStep], output: Json, *, to_keep: bool = False, **spec: Any
) -> PipelineJob:
    settings = _current.get()
    # With the output in its name, a job replaces only an earlier run of itself.
    script = Path(getattr(sys.modules["__main__"], "__file__", "")).stem.lower()
    stem = "-".join(re.findall("[a-z0-9]+", script))[:40].strip("-") or "pipeline"
    name = spec.pop("name", None) or settings.name or f"{stem}-{digest(output['path'])[:8]}"
    metadata = {"name": name}
    if namespace := spec.pop("namespace", None) or (settings.target and settings.target.namespace):
        metadata["namespace"] = namespace
    spec = settings.spec | spec
    if isinstance(spec.get("workers"), int):
        spec["workers"] = {"count": spec["workers"]}
    if spec.get("cache"):
        spec["cache"] = cache_fields(spec["cache"])
    return PipelineJob(steps, output, spec, metadata, is_local=not (to_keep or settings.target))


def run_job(job: PipelineJob) -> JobStatus:
    settings, spec = _current.get(), job.manifest.job.spec
    if target := settings.target:
        where: Json = {"context": target.context, "kubeconfig": target.kubeconfig}
        return submit(job.manifest, progress=settings.progress, **where)
    used = {spec.locate(path).authority for _, path in spec.all_paths()}
    return run(
        job.manifest,
        volumes={claim: folder for claim, folder in settings.volumes.items() if claim in used},
        workers=spec.workers.count,
        sequential=settings.sequential,
        progress=settings.progress,
    )


@contextmanager
def results(vertex: Vertex, ending: Operation) -> Iterator[tuple[JobStatus, Iterator[Any]]]:
    """Runs a job whose output lasts only as long as the block."""
    from mapreduce_operator.client.output_files import files_in_storage, files_of_job
    from mapreduce_operator.pipeline.results import records_in_parts, remove_from_cluster

    settings, steps = _current.get(), compile_steps(vertex, ending)
    target = settings.target
    parent = _folder_on_cluster(settings, steps) if target else runs_folder().with_name("results")
    path = f"{parent}/{secrets.token_hex(8)}"
    job = job_for(steps, {"path": path, "format": "pairs"})
    manifest, has_failed = job.manifest, False
    try:
        status = run_job(job)
        if target:
            parts = files_of_job(target, manifest.job.metadata.name, None)
        else:
            parts = files_in_storage(Mounts(os.curdir), Location.parse(path), is_output=True)
        with closing(parts):
            yield status, records_in_parts(parts, job.classes, is_trusted=not target)
    except JobFailed:
        has_failed = True  # Its logs are kept.
        raise
    finally:
        if target:
            # The results, or the job's own error, matter more.
            with suppress(OSError, JobError, InfrastructureError):
                remove_from_cluster(target, manifest.job, delete_job=not has_failed)
        else:
            shutil.rmtree(path, ignore_errors=True)
            if not has_failed:
                shutil.rmtree(RunFolder.of(manifest.job, manifest.base).path, ignore_errors=True)


def _folder_on_cluster(settings: Settings, steps: list[PipelineStep]) -> str:
    if settings.temporary:
        return settings.temporary.rstrip("/")
    for mapper in (each for step in steps for each in step.mappers):
        where = Location.parse(mapper.input.get("path", ""))
        # With the workers' own settings, that bucket's name may be a stranger's.
        if where.scheme not in ("", *INPUT_SCHEMES) and not mapper.input.get("s3"):
            return f"{where.scheme}://{where.authority}/{_RESULTS_FOLDER}"
    raise ManifestError(
        "results come back through storage, and this pipeline reads no claim or bucket: name a "
        'folder, as in cluster(temporary="pvc://data/tmp")'
    )
