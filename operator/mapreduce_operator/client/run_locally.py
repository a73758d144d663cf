"""Runs a manifest on this machine."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.client.errors import CommandError, refuse_on_windows
from mapreduce_operator.client.run_paths import RunPaths
from mapreduce_operator.client.unknown_params import refuse_unknown_params
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from mapreduce_operator.local.run_folder import AlreadyRunningError
from mapreduce_operator.local.worker_processes import ForkServer


@dataclass(frozen=True)
class RunSettings:
    """The fields of a `LocalRequest` that a caller chooses."""

    volumes: Mapping[str, Path] = field(default_factory=dict)
    workers: int | None = None
    sequential: bool = False
    retry: bool = False
    fresh: bool = False
    profile: bool = False


def run_locally(
    manifest: Manifest,
    settings: RunSettings,
    listener: RunListener,
    fork_server: ForkServer | None = None,
) -> MapReduceJob:
    refuse_on_windows("running a job on this machine")
    with local_request(manifest, settings) as request:
        job = RunPaths(str(request.base), request.mounts.claims).annotate(request.job)
        try:
            return run_request(replace(request, job=job), listener, fork_server)
        except AlreadyRunningError as error:
            raise CommandError(str(error)) from None


@contextmanager
def local_request(manifest: Manifest, settings: RunSettings) -> Iterator[LocalRequest]:
    refuse_unknown_params(manifest)
    request = LocalRequest(manifest.job, manifest.base, **vars(settings))
    if unused := settings.volumes.keys() - request.mounts.claims.keys():
        raise ManifestError(f"--volume {min(unused)}: no path starts with pvc://{min(unused)}")
    contents = manifest.config_map_files()
    if contents is None:
        yield request
        return
    with tempfile.TemporaryDirectory(prefix="mapreduce-code-") as folder:
        for key, content in contents.items():
            Path(folder, key).write_bytes(content)
        yield replace(request, code_folder=Path(folder))
