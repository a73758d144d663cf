"""One machine as a place to run workers: processes, and a folder for the status and the plans."""

import asyncio
import contextlib
import itertools
import secrets
import shutil
import signal
from collections.abc import Callable, Collection
from functools import partial

import msgspec

from mapreduce.protocol import settings as variables
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import JobIdentity
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.local.request import NODE, LocalRequest, RunListener
from mapreduce_operator.local.run_folder import RunFolder, write_whole
from mapreduce_operator.local.worker_processes import ForkServer
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.platform_messages import Announcement, Demand, Observation, Obstacle
from mapreduce_operator.master.worker_kinds import WorkerKind, kind_of, worker_name
from mapreduce_operator.service.platform import PlanMissingError

# Workers that are killed are replaced without end. One that exits by itself could not start.
FAILED_STARTS = 5


def identity_of(job: MapReduceJob, folder: RunFolder) -> JobIdentity:
    return JobIdentity("", job.metadata.name, job.metadata.uid or "", folder.home)


class LocalPlatform:
    def __init__(
        self,
        request: LocalRequest,
        job: MapReduceJob,
        folder: RunFolder,
        fork_server: ForkServer,
        listener: RunListener,
    ) -> None:
        self._request, self._job, self._folder = request, job, folder
        self._fork_server, self._listener = fork_server, listener
        self.secret = secrets.token_hex(16)
        self._running: dict[str, int] = {}
        """Each worker's ordinal, which decides its GPUs."""
        self._gone: dict[str, str] = {}
        self._left: set[str] = set()
        self._numbers = itertools.count()
        self._failed_starts = 0
        self._failure_reason = ""
        self._cannot_store = False
        self._refusal: Obstacle | None = None
        self._demand = Demand(epoch=0, count=0)

    def open(self, master: str, observe: Callable[[Observation], None]) -> None:
        """Start again, on their old scratch folders, the workers of an interrupted run."""
        self._master, self._observe = master, observe
        asyncio.get_running_loop().add_reader(self._fork_server.fileno(), self._note_exits)
        status = self._job.status
        survivors = Checkpoint.unpack(status.checkpoint).workers if status else {}
        for scratch in self._folder.scratch.iterdir():
            if scratch.name not in survivors:
                shutil.rmtree(scratch)
        for worker in survivors:
            self._start(worker, len(survivors))
        self._show()

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._fork_server.fileno())

    async def store_status(self, status: JobStatus) -> None:
        self._store(partial(self._folder.save, self._job.model_copy(update={"status": status})))
        self._failure_reason = next((c.reason for c in status.conditions if c.type == "Failed"), "")

    async def store_plan(self, name: str, data: bytes) -> None:
        self._store(partial(write_whole, self._folder.plans / name, data))

    async def load_plan(self, name: str) -> bytes:
        try:
            return (self._folder.plans / name).read_bytes()
        except FileNotFoundError as error:
            raise PlanMissingError(f"{error.filename} is gone") from None

    async def drop_plans(self, keep: Collection[str]) -> None:
        for plan in self._folder.plans.iterdir():
            if plan.name not in keep:
                plan.unlink()

    async def job_has_ended(self, job: JobIdentity) -> bool:
        return self._folder.knows_as_ended(job.home)

    def want_workers(self, demand: Demand) -> None:
        for worker in (demand.dismissed - self._demand.dismissed) & self._running.keys():
            self._fork_server.kill(worker)
        self._demand = demand
        wanted = 0 if self._refusal else demand.count - len(self._ordinals(demand.kind))
        for _ in range(wanted):
            self._start(worker_name(demand.epoch, next(self._numbers), demand.kind), demand.count)
        if wanted > 0:
            asyncio.get_running_loop().call_soon(self._show)

    def announce(self, announcement: Announcement) -> None:
        # Why the job failed is shown with its result.
        if announcement.warning and announcement.reason != self._failure_reason:
            self._listener.note(announcement.message)

    def _store(self, write: Callable[[], None]) -> None:
        """Unlike an API server, a disk does not come back, so the job fails rather than wait.

        It must be able to clean up and end with nothing stored. That is safe once the older status
        is gone, since no later run can then resume from it.
        """
        if self._cannot_store:
            return
        try:
            write()
        except OSError as error:
            with contextlib.suppress(OSError):
                self._folder.forget_status()
            cause = self._folder.describe(error) or f"{error}. Set MAPREDUCE_HOME to another folder"
            self._cannot_store = True
            self._refusal = Obstacle("StatusNotStored", f"the run cannot be recorded. {cause}")
            self._show()

    def _ordinals(self, kind: WorkerKind) -> set[int]:
        kept = self._running.keys() - self._demand.dismissed - self._demand.leaving
        return {self._running[worker] for worker in kept if kind_of(worker) == kind}

    def _start(self, worker: str, count: int) -> None:
        taken = self._ordinals(kind_of(worker))
        ordinal = next(at for at in itertools.count() if at not in taken)
        settings = WorkerSettings(
            job=identity_of(self._job, self._folder),
            worker=worker,
            master=self._master,
            scratch=str(self._folder.scratch / worker),
            mounts=self._request.mounts,
            shares_disk=True,
            sharing_workers=count,
            ordinal=ordinal,
        )
        environment = self._request.environment_of(kind_of(worker)) | {
            variables.SETTINGS_VARIABLE: msgspec.json.encode(settings).decode(),
            variables.NODE_VARIABLE: NODE,
            variables.ADDRESS_VARIABLE: "127.0.0.1",
            variables.SECRET_VARIABLE: self.secret,
        }
        self._fork_server.start(worker, environment, str(self._folder.logs / f"{worker}.log"))
        self._running[worker] = ordinal

    def _note_exits(self) -> None:
        try:
            for worker, status in self._fork_server.exits():
                self._note_exit(worker, status)
        except EOFError as error:
            self.close()
            self._refusal, self._running = Obstacle("WorkersCannotStart", str(error)), {}
        self._show()
        self.want_workers(self._demand)

    def _note_exit(self, worker: str, status: int) -> None:
        self._running.pop(worker, None)
        shutil.rmtree(self._folder.scratch / worker, ignore_errors=True)
        self._gone[worker] = (
            f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
        )
        if status in (-signal.SIGTERM, 128 + signal.SIGTERM):
            self._left.add(worker)
        self._failed_starts += status == 1
        if self._failed_starts >= FAILED_STARTS:
            log = self._folder.logs / f"{worker}.log"
            self._refusal = Obstacle("WorkersCannotStart", f"workers keep failing: see {log}")

    def _show(self) -> None:
        self._observe(
            Observation(
                topology=self._request.topology,
                started=frozenset(self._running),
                gone=dict(self._gone),
                leaving=frozenset(self._left),
                refusal=self._refusal,
            )
        )
