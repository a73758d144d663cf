"""`mapreduce_operator.run` and `mapreduce_operator.submit`."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mapreduce.spec import JobSpec
from mapreduce_operator.api.manifest import Manifest, manifest_with_params, read_manifest
from mapreduce_operator.api.resource import MapReduceJob, Metadata
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.client.errors import refuse_on_windows
from mapreduce_operator.client.progress import PlainProgress, showing_progress
from mapreduce_operator.client.target import Target
from mapreduce_operator.client.with_cache import AnyCache, with_cache
from mapreduce_operator.local.request import RunListener
from mapreduce_operator.local.worker_processes import ForkServer

AnyPath = str | os.PathLike[str]
AnyJob = AnyPath | Mapping[str, Any] | MapReduceJob | JobSpec | Manifest


class JobFailed(Exception):
    """The job ran and failed. The text is `status.message`."""

    def __init__(self, status: JobStatus) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        return self.status.message


class _StoppableProgress(RunListener):
    def __init__(self, shown: RunListener, shows_progress: bool) -> None:
        self._shown, self._shows_progress = shown, shows_progress
        self.stopping = threading.Event()

    def progress(self, status: JobStatus) -> None:
        if self.stopping.is_set():
            raise InterruptedError
        if self._shows_progress:
            self._shown.progress(status)

    def note(self, message: str) -> None:
        self._shown.note(message)

    def printed(self, lines: str) -> None:
        self._shown.printed(lines)


def run(
    job: AnyJob,
    *,
    params: Mapping[str, AnyPath] | None = None,
    cache: AnyCache | None = None,
    volumes: Mapping[str, AnyPath] | None = None,
    workers: int | None = None,
    sequential: bool = False,
    fresh: bool = False,
    profile: bool = False,
    progress: bool = False,
) -> JobStatus:
    """Run a job on this machine, and return its final status.

    `job` is a manifest's path, a manifest as a dict, a `MapReduceJob` or a `JobSpec`. Relative
    paths start from the manifest's folder, or else from the current one. An interrupted run goes
    on, unless `fresh` is set. `cache` is a path, or the fields of the spec's `cache`.
    `profile` fills each step's `hot_lines`. Raises `ManifestError` or `JobFailed`.
    """
    if workers is not None and workers < 1:
        raise ValueError("workers must be at least 1")
    manifest = with_cache(_manifest_of(job, params or {}), cache, is_local=True)
    folders = {claim: Path(folder) for claim, folder in (volumes or {}).items()}
    refuse_on_windows("running a job on this machine")
    # Started first, the workers' parent loads its libraries while this process loads its own.
    with nullcontext() if sequential else ForkServer() as forks:
        from mapreduce_operator.client.run_locally import RunSettings, run_locally

        settings = RunSettings(folders, workers, sequential, fresh=fresh, profile=profile)
        if sequential:
            listener = _StoppableProgress(PlainProgress(), progress)
            return _result(run_locally(manifest, settings, listener).status)
        # The master needs an event loop, and the caller's thread may have one, as in a notebook.
        showing = showing_progress() if progress else nullcontext(PlainProgress())
        with showing as shown, ThreadPoolExecutor(1, "mapreduce") as thread:
            listener = _StoppableProgress(shown, progress)
            try:
                ended = thread.submit(run_locally, manifest, settings, listener, forks).result()
                return _result(ended.status)
            finally:
                listener.stopping.set()


def submit(
    job: AnyJob,
    *,
    params: Mapping[str, AnyPath] | None = None,
    cache: AnyCache | None = None,
    namespace: str | None = None,
    context: str | None = None,
    kubeconfig: AnyPath | None = None,
    wait: bool = True,
    replace: bool = False,
    progress: bool = False,
) -> JobStatus:
    """Run a job on a cluster, and return its final status, or without `wait` its first.

    `job` is as for `run`. A job of the same name that has ended is replaced, and with `replace` so
    is one that has not. Raises `ManifestError`, `JobFailed` or `CommandError`.
    """
    from mapreduce_operator.client.cluster.submit import submit_to_cluster

    manifest = with_cache(_manifest_of(job, params or {}), cache, is_local=False)
    target = Target(namespace, context, Path(kubeconfig) if kubeconfig else None)
    jobs = target.for_job(manifest.job.metadata).cluster()
    submitted, _ = submit_to_cluster(jobs, manifest, replace)
    if not wait:
        return submitted.status
    with showing_progress() if progress else nullcontext(RunListener()) as listener:
        for latest in jobs.watch(submitted):
            listener.progress(latest.status)
    return _result(latest.status)


def _manifest_of(job: AnyJob, given: Mapping[str, AnyPath]) -> Manifest:
    params = {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in given.items()}
    if isinstance(job, Manifest):
        return job
    if isinstance(job, str | os.PathLike):
        return read_manifest(Path(job), params)
    if isinstance(job, JobSpec):
        job = MapReduceJob(metadata=Metadata(name="job"), spec=job)
    body = job.to_manifest() if isinstance(job, MapReduceJob) else job
    # A pipeline's `manifest()` may list its code's ConfigMap before the job.
    *others, resource = body.get("items") or [body] if body.get("kind") == "List" else [body]
    return manifest_with_params(resource, params, Path.cwd(), list(map(dict, others)))


def _result(status: JobStatus | None) -> JobStatus:
    assert status is not None
    if status.phase == "Failed":
        raise JobFailed(status)
    return status
