"""Runs one job on this machine to its end, going on from an interrupted run where it can."""

import asyncio
import contextlib
import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from mapreduce.usercode.main_guard import refuse_to_start_from_an_import
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.api.run_time import seconds_run
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.local.local_platform import LocalPlatform, identity_of
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run_folder import RunFolder, forget_old_runs, new_lines
from mapreduce_operator.local.worker_processes import ForkServer
from mapreduce_operator.service.driver import JobDriver
from mapreduce_operator.service.grpc_server import MasterServer

PROGRESS_INTERVAL = 0.2
SPARE_DESCRIPTORS = 24


def run_request(
    request: LocalRequest, listener: RunListener, fork_server: ForkServer | None = None
) -> MapReduceJob:
    """Returns the final resource. It starts an event loop, so the calling thread must have none."""
    refuse_to_start_from_an_import()
    folder = RunFolder.of(request.job, request.base)
    with folder.explaining_shortages(), folder.locked():
        if not request.sequential:
            _require_descriptors(request.worker_count)
        job = _resumed_or_new(request, folder, listener)
        try:
            job.status = _run(request, job, folder, fork_server, listener)
        except BaseException:
            from mapreduce_operator.local.run_output import finish_commit

            finish_commit(request, job, listener)
            raise
        # Freeing large files takes processor time, so each worker's go at once.
        with ThreadPoolExecutor() as pool:
            pool.map(partial(shutil.rmtree, ignore_errors=True), folder.scratch.iterdir())
        # A disk that was full may have room now. If not, the caller still gets the result.
        with contextlib.suppress(OSError):
            folder.save(job)
    forget_old_runs()
    return job


def _run(
    request: LocalRequest,
    job: MapReduceJob,
    folder: RunFolder,
    fork_server: ForkServer | None,
    listener: RunListener,
) -> JobStatus:
    """No worker is left when this returns or raises."""
    if not request.sequential:
        with fork_server or ForkServer() as started:
            return asyncio.run(_drive(request, job, folder, started, listener))
    # Only here does this process need the libraries that tasks use.
    from mapreduce_operator.local.sequential import SequentialRun

    return SequentialRun(request, job, folder, listener).run()


def _require_descriptors(workers: int) -> None:
    """gRPC crashes when it cannot get one, and a worker has two connections to each other one."""
    needed = len(os.listdir("/dev/fd")) + SPARE_DESCRIPTORS + 2 * workers
    if 0 <= (limit := os.sysconf("SC_OPEN_MAX")) < needed:
        raise OSError(
            f"this run needs {needed} open files, and the limit is {limit}: "
            "raise it (ulimit -n), or use fewer --workers"
        )


def _resumed_or_new(
    request: LocalRequest, folder: RunFolder, listener: RunListener
) -> MapReduceJob:
    job, earlier = request.job.model_copy(deep=True), folder.load()
    # Nothing here could resume a suspended job, so asking to run it means running it.
    job.spec.suspend = False
    request.fit_workers(job.spec)
    job.metadata.uid, job.status = str(uuid.uuid4()), None
    status = earlier.status if earlier else None
    if request.retry:
        if not earlier or not status or status.phase != "Failed":
            raise ManifestError("this job has no failed run with this output")
        if job.spec.step_names() != earlier.spec.step_names():
            raise ManifestError("steps: a retry cannot add, remove or rename steps. Use run")
        listener.note("retrying the failed run")
        earlier.spec.retry += 1
        return _going_on(job, earlier)
    if earlier and status and not status.ended:
        from mapreduce_operator.local.resume import StartAfreshError, resumed

        try:
            job = _going_on(job, resumed(request, earlier, folder, listener))
        except StartAfreshError as reason:
            listener.note(f"starting afresh: {reason}")
        else:
            listener.note("resuming the last run")
            return job
    folder.reset()
    if request.fresh:
        from mapreduce_operator.local.run_output import forget_slices

        forget_slices(request)
    return job


def _going_on(job: MapReduceJob, earlier: MapReduceJob) -> MapReduceJob:
    assert earlier.status is not None
    job.metadata.uid, job.spec.retry = earlier.metadata.uid, earlier.spec.retry
    times = {"start_time": None, "earlier_seconds": seconds_run(earlier.status)}
    job.status = earlier.status.model_copy(update=times)
    return job


async def _drive(
    request: LocalRequest,
    job: MapReduceJob,
    folder: RunFolder,
    fork_server: ForkServer,
    listener: RunListener,
) -> JobStatus:
    platform = LocalPlatform(request, job, folder, fork_server, listener)
    driver = JobDriver(identity_of(job, folder), job.spec, job.status, platform)
    server = MasterServer(tls=None)
    shown = {log: log.stat().st_size for log in folder.logs.glob("*.log")}

    def show() -> None:
        if lines := list(new_lines(sorted(folder.logs.glob("*.log")), shown)):
            listener.printed("\n".join(lines) + "\n")
        listener.progress(driver.live_status())

    port = await server.start("127.0.0.1:0")
    with server.serving(driver, platform.secret), contextlib.closing(platform):
        platform.open(f"127.0.0.1:{port}", driver.observe)
        running = asyncio.create_task(driver.run())
        try:
            while not running.done():
                await asyncio.wait([running], timeout=PROGRESS_INTERVAL)
                show()
            return running.result()
        finally:
            running.cancel()
            await server.stop(grace=0)
            # gRPC prints a traceback for a call that is still unwinding when the loop ends.
            if unwinding := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(unwinding, timeout=1)
