"""Runs every task in this process, in the order that the real master hands them out."""

import itertools
import os
import shutil
import time
from collections import deque
from contextlib import AbstractContextManager, suppress
from typing import NoReturn
from unittest import mock

import msgspec

from mapreduce.protocol.control import Finished, Hello, JobUpdate, Report, Running
from mapreduce.protocol.intermediates import MapOutput, PartitionSegments, ReduceInput
from mapreduce.protocol.plan import JobPlan, StagePlan, unpack
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.work import Assignment, AttemptId, Map, Plan, Reduce
from mapreduce.task_context import Progress, TaskContext
from mapreduce.worker.run_task import run_task
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.local.exit_hooks import ending_the_code
from mapreduce_operator.local.local_platform import identity_of
from mapreduce_operator.local.request import NODE, LocalRequest, RunListener
from mapreduce_operator.local.run_folder import RunFolder, write_whole
from mapreduce_operator.local.sequential_log import SequentialLog
from mapreduce_operator.master.master import INTERVAL, Master
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.master.status_builder import Snapshot
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind, worker_name


class _Exit(BaseException):
    """Passes by a task's `except Exception`, as a real exit does."""


def _surviving_exits() -> AbstractContextManager[object]:
    """`os._exit(0)` in a task would end the command too, as if the job had succeeded."""
    process, really_exit = os.getpid(), os._exit

    def exit_task(status: int) -> NoReturn:
        if os.getpid() != process:
            really_exit(status)
        raise _Exit(f"os._exit({status}) was called")

    return mock.patch.object(os, "_exit", exit_task)


class SequentialRun:
    def __init__(
        self, request: LocalRequest, job: MapReduceJob, folder: RunFolder, listener: RunListener
    ) -> None:
        self._request, self._job, self._folder, self._listener = request, job, folder, listener
        self._worker = worker = worker_name(1, 0, JOB_KIND)
        self._settings = WorkerSettings(
            identity_of(job, folder), worker, "", str(folder.scratch / worker), request.mounts
        )
        self._master = Master(job.spec, job.status, {}, time.time())
        self._job_update = JobUpdate(0, b"", stage=-1)
        self._job_plan: JobPlan | None = None
        self._stage_plan: StagePlan | None = None
        self._assignments: deque[Assignment] = deque()
        self._outputs: dict[AttemptId, MapOutput] = {}
        self._log = SequentialLog()

    def run(self) -> JobStatus:
        master, numbers = self._master, itertools.count()
        master.observe(Observation(topology=self._request.topology), time.time())
        while True:
            kind = master.wanted.kind
            self._worker = worker_name(1, next(numbers), kind)
            self._settings = msgspec.structs.replace(self._settings, worker=self._worker)
            hello = Hello(self._worker, NODE, "here", 1, writes_output=True, reads_bundles=True)
            master.join(hello, time.time())
            with (
                mock.patch.dict(os.environ, self._request.environment_of(kind)),
                _surviving_exits(),
                ending_the_code(self._folder.scratch),
            ):
                if status := self._work_as(kind):
                    return status

    def _work_as(self, kind: WorkerKind) -> JobStatus | None:
        """None once the job wants another kind of worker, which imports the code anew."""
        master = self._master
        while True:
            master.report(self._worker, Report(), time.time())
            master.decide(time.time())
            if owner := master.job.output_owner:
                master.resolve_owner(self._folder.knows_as_ended(owner[0].home), time.time())
            if master.must_store and (status := self._store()).ended:
                return status
            if master.wanted.kind != kind:
                return None
            self._take_directives()
            self._run_next()

    def _store(self) -> JobStatus:
        snapshot = self._master.snapshot(time.time())
        self._save(snapshot)
        self._master.stored(snapshot, time.time())
        for announcement in self._master.take_announcements(snapshot):
            if announcement.warning and not snapshot.status.ended:
                self._listener.note(announcement.message)
        return snapshot.status

    def _save(self, snapshot: Snapshot) -> None:
        """For `mapreduce status` and the page."""
        # With no room for this, it is a task that will say so.
        with suppress(OSError):
            for name, plan in snapshot.plans.items():
                if not (self._folder.plans / name).exists():
                    write_whole(self._folder.plans / name, plan)
            self._folder.save(self._job.model_copy(update={"status": snapshot.status}))
            for stored in self._folder.plans.iterdir():
                if stored.name not in snapshot.plans:
                    stored.unlink()

    def _take_directives(self) -> None:
        directive = self._master.take_directives().get(self._worker)
        if directive is None:
            return
        if directive.job_update is not None:
            self._take_job_update(directive.job_update)
        for attempt in directive.discard:
            self._outputs.pop(attempt, None)
        self._assignments = deque(
            assignment
            for assignment in (*self._assignments, *directive.start)
            if assignment.attempt not in directive.discard
        )

    def _take_job_update(self, job_update: JobUpdate) -> None:
        def body(name: str) -> bytes:
            return msgspec.msgpack.decode(self._master.job.plans[name], type=Plan).body

        if job_update.stage != self._job_update.stage:
            self._outputs.clear()
            shutil.rmtree(self._folder.scratch / "attempts", ignore_errors=True)
        if job_update.job_plan != self._job_update.job_plan:
            self._job_plan = unpack(body(job_update.job_plan), JobPlan)
        name = job_update.stage_plan
        self._stage_plan = unpack(body(name), StagePlan) if name else None
        self._job_update = job_update

    def _run_next(self) -> None:
        maps_done = len(self._outputs) == self._job_update.map_tasks
        runnable = (a for a in self._assignments if maps_done or not isinstance(a.work, Reduce))
        assignment = next(runnable, None)
        if assignment is None:
            # A task that was lost waits a moment before it runs again.
            time.sleep(INTERVAL / 10)
            return
        self._assignments.remove(assignment)
        attempt = assignment.attempt
        if isinstance(assignment.work, Map | Reduce):
            self._master.report(self._worker, Report(running=[Running(attempt)]), time.time())
            self._store()
        began = time.monotonic()
        context = TaskContext(
            self._settings,
            NODE,
            self._job.spec,
            self._job_plan,
            self._stage_plan,
            None,
            Progress(),
            self._folder.scratch / "attempts" / f"{attempt.task_name}.{attempt.number}",
            self._request.record_filter,
        )
        fetched = self._gather(attempt.index) if isinstance(assignment.work, Reduce) else None
        log = self._folder.logs / f"{self._worker}.log"
        with self._log.of_attempt(log, f"{attempt.task_name}.{attempt.number}"):
            result, output = run_task(assignment, context, fetched)
        if output is not None:
            self._outputs[attempt] = output
        else:
            shutil.rmtree(context.attempt_folder, ignore_errors=True)
        finished = Finished(attempt, result, time.monotonic() - began)
        self._master.report(self._worker, Report(finished=[finished]), time.time())

    def _gather(self, partition: int) -> ReduceInput:
        segments = PartitionSegments(len(self._outputs))
        for attempt, output in self._outputs.items():
            offset, header = output.locate(attempt.index, partition)
            segments.add(header, output.path, offset)
        return segments.result()
