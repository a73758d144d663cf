"""Runs a manifest on this machine, and records in the run where its paths start from."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError, MapReduceJob, Metadata
from mapreduce_operator.cli.errors import CommandError
from mapreduce_operator.local.nursery import Nursery
from mapreduce_operator.local.request import LocalRequest, Watcher
from mapreduce_operator.local.run import run_here
from mapreduce_operator.local.state import AlreadyRunningError

ORIGIN_ANNOTATION = "mapreduce.dev/origin"


@dataclass(frozen=True)
class RunSettings:
    volumes: Mapping[str, Path] = field(default_factory=dict)
    workers: int | None = None
    sequential: bool = False
    retry: bool = False


class Origin(msgspec.Struct, frozen=True):
    """What `cat` and `retry` need in order to find a run's files later."""

    base: str
    claims: dict[str, str]

    @classmethod
    def of(cls, job: MapReduceJob) -> "Origin | None":
        text = _annotations(job).get(ORIGIN_ANNOTATION)
        return msgspec.json.decode(text, type=cls) if text else None

    @property
    def volumes(self) -> dict[str, Path]:
        return {claim: Path(folder) for claim, folder in self.claims.items()}


def run_locally(
    manifest: Manifest, settings: RunSettings, watcher: Watcher, nursery: Nursery | None = None
) -> MapReduceJob:
    with local_request(manifest, settings) as request:
        try:
            return run_here(replace(request, job=_with_origin(request)), watcher, nursery)
        except AlreadyRunningError as error:
            raise CommandError(str(error)) from None


@contextmanager
def local_request(manifest: Manifest, settings: RunSettings) -> Iterator[LocalRequest]:
    request = LocalRequest(
        manifest.job,
        manifest.base,
        settings.volumes,
        workers=settings.workers,
        sequential=settings.sequential,
        retry=settings.retry,
    )
    if unused := settings.volumes.keys() - request.mounts.claims.keys():
        raise ManifestError(f"--volume {min(unused)}: no path starts with pvc://{min(unused)}")
    sources = manifest.config_map_sources()
    if sources is None:
        yield request
        return
    with tempfile.TemporaryDirectory(prefix="mapreduce-code-") as folder:
        for key, source in sources.items():
            Path(folder, key).write_bytes(source)
        yield replace(request, code_folder=Path(folder))


def _with_origin(request: LocalRequest) -> MapReduceJob:
    job, origin = request.job, Origin(str(request.base), request.mounts.claims)
    annotations = _annotations(job) | {ORIGIN_ANNOTATION: msgspec.json.encode(origin).decode()}
    metadata = Metadata.model_validate(job.metadata.to_manifest() | {"annotations": annotations})
    return job.model_copy(update={"metadata": metadata})


def _annotations(job: MapReduceJob) -> dict[str, str]:
    annotations = (job.metadata.model_extra or {}).get("annotations") or {}
    if not isinstance(annotations, dict):
        raise ManifestError("metadata.annotations: must be a mapping")
    return annotations
