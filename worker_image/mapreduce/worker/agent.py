"""Follows the master's directives. It runs no user code, so nothing a task does can silence it."""

import asyncio
import math
import os
import socket
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from mapreduce.errors import InfrastructureError
from mapreduce.protocol.control import Directive, Finished, JobUpdate, Running
from mapreduce.protocol.slices import BorrowReply, HelpReply, HelpRequest, Offer, OfferReply
from mapreduce.protocol.work import (
    Assignment,
    AttemptId,
    AttemptResult,
    Cause,
    Failure,
    Map,
    Reduce,
)
from mapreduce.runner.bad_records.crash_marks import search_goes_on
from mapreduce.worker.fetch import Fetch
from mapreduce.worker.finished_attempts import FinishedAttempts
from mapreduce.worker.helper_pool import HelperPool
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import JobView
from mapreduce.worker.peak_memory import PeakMemory
from mapreduce.worker.peer_service import PeerService
from mapreduce.worker.peers import Peers
from mapreduce.worker.permit_relay import PermitRelay
from mapreduce.worker.run_task import failure_from
from mapreduce.worker.slice_queue import SliceQueue
from mapreduce.worker.slot import Slot
from mapreduce.worker.slot_messages import Advance, Done, SlotWork
from mapreduce.worker.stored_output import StoredOutput

INTERVAL = 0.2


@dataclass
class _OwnAttempt:
    assignment: Assignment
    waiting: asyncio.Task[None] | None = None
    """What to cancel, until the attempt has a slot."""
    fetch: Fetch | None = None
    fetching: bool = False
    slot: Slot | None = None
    began: float = 0.0
    searched: float = 0.0
    """The seconds of its earlier processes, which looked for records that crash."""
    fraction: float = 0.0
    replayed: float = 0.0
    stalled: float = 0.0
    timed_out: bool = False
    slices: SliceQueue = field(default_factory=SliceQueue)
    stateful_field: str = ""

    def advanced(self, fraction: float = 0.0, replayed: float = 0.0) -> None:
        self.fraction, self.replayed, self.stalled = fraction, replayed, 0.0

    def moved(self, advance: Advance) -> None:
        self.advanced(advance.fraction, advance.replayed)
        self.stateful_field = advance.stateful_field

    def state(self) -> Running:
        seconds = time.monotonic() - self.began if self.slot else 0.0
        fetched = self.fetch.segments.bytes if self.fetch else 0
        return Running(
            self.assignment.attempt,
            self.fetching,
            seconds,
            self.fraction,
            self.stalled,
            fetched,
            self.slices.wanted_helpers,
            self.stateful_field,
            self.replayed,
        )


class Agent:
    def __init__(self, identity: WorkerIdentity, parents: list[socket.socket]) -> None:
        self._identity = identity
        self._scratch = Path(identity.settings.scratch)
        self.finished = FinishedAttempts(self._scratch)
        self.view: JobView | None = None
        self.unreported: list[Finished] = []
        self.should_report = asyncio.Event()
        self.peers = Peers(identity)
        self.leaving = asyncio.Event()
        self.given_back: list[AttemptId] = []
        self.stored = StoredOutput(identity, lambda: self.view)
        self._service = PeerService(
            identity, self.finished, self.stored, lambda: self.view, self._lend
        )
        self._attempts: dict[AttemptId, _OwnAttempt] = {}
        self._unfinished: dict[AttemptId, asyncio.Task[None]] = {}
        self._free_slots: asyncio.LifoQueue[Slot] = asyncio.LifoQueue()
        self.permits = PermitRelay(self.should_report.set)
        log_times = not identity.settings.job.namespace
        self.slots = [Slot(parent, self.peers.relay, self.permits, log_times) for parent in parents]
        for slot in self.slots:
            self._free_slots.put_nowait(slot)
        self._helpers = HelperPool(self._free_slots, self._ask_for_slices, self._scratch)
        self._ending = asyncio.Lock()
        self._memory = PeakMemory()

    async def start(self, tasks: asyncio.TaskGroup) -> str:
        """Returns the address at which peers reach this worker."""
        self._spawned = tasks
        tasks.create_task(self._count_stalls())
        return await self._service.start()

    def running(self) -> list[Running]:
        return [attempt.state() for attempt in self._attempts.values()]

    def unreachable(self) -> list[str]:
        limit = self.peers.worker_timeout
        fetches = [attempt.fetch for attempt in self._attempts.values() if attempt.fetch]
        return sorted(
            {peer for f in fetches for peer, gap in f.silent_seconds.items() if gap > limit}
        )

    async def apply(
        self, directive: Directive, fetch_plan: Callable[[str], Awaitable[bytes]], *, first: bool
    ) -> None:
        if directive.job_update is not None:
            await self._take_job_update(directive.job_update, fetch_plan)
        if first or directive.peers_joined or directive.peers_left:
            await self.peers.update(directive.peers_joined, directive.peers_left, replace=first)
        if first or directive.bundles:
            self.stored.update(directive.bundles, replace=first)
        # The master may start an attempt and discard it again before either has been sent.
        starting = [start for start in directive.start if start.attempt not in directive.discard]
        for attempt in directive.discard:
            self._discard(attempt)
        for attempt in directive.serve:
            self.finished.serve(attempt)
        for assignment in starting:
            if self.leaving.is_set():
                self._report_given_back(assignment.attempt)
            else:
                self._begin(assignment)
        if directive.help is not None:
            self._helpers.follow(directive.help)
            self._start_helpers()
        if directive.end_slots:
            self._spawned.create_task(self.end_slots())
        if directive.leave:
            self.leaving.set()

    def give_back(self, attempt: AttemptId) -> None:
        """The master hears once the task has stopped, so the next attempt finds its slices."""
        self._unfinished[attempt].add_done_callback(lambda _: self._report_given_back(attempt))
        self._discard(attempt)

    def _report_given_back(self, attempt: AttemptId) -> None:
        self.given_back.append(attempt)
        self.should_report.set()

    async def end_slots(self) -> None:
        """Stop what is running, and let the job's code exit. A later task gets a new process."""
        if (view := self.view) is None:
            return
        for attempt in list(self._attempts):
            self._discard(attempt)
        await self._end_processes(view)
        self.should_report.set()

    async def _end_processes(self, view: JobView) -> None:
        async def end_one() -> Slot:
            slot = await self._helpers.take_slot()
            await slot.end(view.exit_seconds)
            return slot

        async with self._ending:
            self._helpers.follow([])
            for slot in await asyncio.gather(*(end_one() for _ in self.slots)):
                self._free_slots.put_nowait(slot)

    async def _take_job_update(
        self, job_update: JobUpdate, fetch_plan: Callable[[str], Awaitable[bytes]]
    ) -> None:
        if self.view is not None and self.view.job_update == job_update:
            return
        if self.view is None or self.view.job_update.stage != job_update.stage:
            for attempt in [a for a in self._attempts if a.stage != job_update.stage]:
                self._discard(attempt)
            self.finished.keep_only(job_update.stage)
            self._memory.begin(job_update.stage)
        view = JobView(job_update, self._scratch)
        await view.download(fetch_plan)
        self.view, self.peers.worker_timeout = view, view.worker_timeout

    def _begin(self, assignment: Assignment) -> None:
        identity = assignment.attempt
        attempt = _OwnAttempt(assignment, fetching=isinstance(assignment.work, Reduce))
        self._attempts[identity] = attempt
        task = self._spawned.create_task(self._run_attempt(attempt, self._unfinished.get(identity)))
        attempt.waiting = self._unfinished[identity] = task

        def forget(_: object) -> None:
            if self._unfinished.get(identity) is task:
                del self._unfinished[identity]

        task.add_done_callback(forget)

    def _discard(self, identity: AttemptId) -> None:
        self.finished.discard(identity)
        attempt = self._attempts.pop(identity, None)
        if attempt is not None and attempt.waiting is not None:
            attempt.waiting.cancel()
        elif attempt is not None and attempt.slot is not None:
            if isinstance(attempt.assignment.work, Map | Reduce):
                attempt.slot.stop()
            else:
                # A commit that is no longer wanted must touch the output no more, even to tidy it.
                attempt.slot.kill()

    async def _run_attempt(self, attempt: _OwnAttempt, earlier: asyncio.Task[None] | None) -> None:
        identity = attempt.assignment.attempt
        if earlier is not None:
            await asyncio.wait([earlier])
        try:
            done = await self._fetch_and_run(attempt, await self.finished.fresh_folder(identity))
        except (InfrastructureError, OSError) as error:
            done = Done(failure_from(error, self._identity.settings))
        except asyncio.CancelledError:
            self.finished.remove_folder(identity)
            raise
        if self._attempts.get(identity) is not attempt:
            self.finished.remove_folder(identity)
            return
        del self._attempts[identity]
        result = self._with_measures(done, identity.stage, attempt.searched)
        finished = Finished(identity, result, attempt.state().seconds)
        self.finished.add(finished, done.output)
        self.unreported.append(finished)
        self.should_report.set()

    def _with_measures(self, done: Done, stage: int, searched: float) -> AttemptResult:
        if isinstance(done.result, Failure) or (measures := done.result.measures) is None:
            return done.result
        peak = self._memory.bytes + sum(slot.peak_memory(stage) for slot in self.slots)
        seconds = replace(measures.seconds, function=measures.seconds.function + searched)
        return replace(done.result, measures=replace(measures, seconds=seconds, peak_memory=peak))

    async def _fetch_and_run(self, attempt: _OwnAttempt, folder: Path) -> Done:
        assert self.view is not None
        fetched = None
        if attempt.fetching:
            attempt.fetch = Fetch(
                self._identity,
                attempt.assignment.attempt,
                self.view.job_update.map_tasks,
                folder,
                self.finished,
                self.peers,
                self.stored,
                attempt.advanced,
            )
            fetched = await attempt.fetch.run()
            attempt.fetching = False
        if attempt.assignment.alone:
            # If it were cancelled with the attempt, the slots that it holds would be lost.
            await asyncio.shield(self._spawned.create_task(self._end_processes(self.view)))
        slot = await self._helpers.take_slot()
        attempt.waiting, attempt.slot, attempt.began = None, slot, time.monotonic()
        attempt.advanced()
        view = self.view
        try:
            files = view.files_for(attempt.assignment.work)
            work = SlotWork(
                attempt.assignment.attempt, str(folder), *files, attempt.assignment, fetched
            )
            done = await self._run_on_slot(slot, work, attempt, view)
            if isinstance(done.result, Failure) and done.result.shortage:
                # The process may itself hold what has run out.
                await slot.end(view.exit_seconds)
        finally:
            self._free_slots.put_nowait(slot)
        if attempt.timed_out and isinstance(done.result, Failure):
            limit = view.spec.faults.task_timeout
            message = f"the task made no progress for {limit} (faults.taskTimeout)"
            message = f"{message}\n{done.result.message}".strip()
            return Done(Failure(Cause.TIMEOUT, message, done.result.log_tail))
        return done

    async def _run_on_slot(
        self, slot: Slot, work: SlotWork, attempt: _OwnAttempt, view: JobView
    ) -> Done:
        """A search for records that crash takes one process after another."""
        while True:
            done = await slot.run(work, attempt.moved, partial(self._take_offer, attempt, view))
            await slot.settle(view.exit_seconds)
            searches = work.crash_searches
            if attempt.timed_out or not (searches and search_goes_on(searches, done.exit_code)):
                return done
            attempt.slot = None  # Exit hooks have a time limit of their own.
            await slot.end(view.exit_seconds)
            if self._attempts.get(work.attempt) is not attempt:
                return done
            attempt.slot, attempt.slices = slot, SliceQueue()
            attempt.searched = time.monotonic() - attempt.began
            attempt.advanced()
            self.should_report.set()  # Its helpers are dismissed, so those that died may return.

    async def _take_offer(self, attempt: _OwnAttempt, view: JobView, offer: Offer) -> OfferReply:
        # The master hears at once that help is wanted or not. How much can wait for a heartbeat.
        if bool(offer.helpers) != bool(attempt.slices.wanted_helpers):
            asyncio.get_running_loop().call_soon(self.should_report.set)
        return await attempt.slices.serve_attempt(offer, view.worker_timeout)

    async def _lend(self, request: HelpRequest) -> HelpReply:
        attempt = self._attempts.get(request.attempt)
        return await attempt.slices.serve_helper(request) if attempt else HelpReply(BorrowReply())

    async def _ask_for_slices(self, worker: str, request: HelpRequest) -> HelpReply | None:
        if worker == self._identity.settings.worker:
            return await self._lend(request)
        return await self.peers.help(worker, request)

    def _start_helpers(self) -> None:
        if self.view is not None:
            self._helpers.start_missing(self.view, self._spawned)

    async def _count_stalls(self) -> None:
        """Counts intervals, not the clock, so a frozen worker suspects no one when it wakes."""
        parent = os.getppid()
        while True:
            await asyncio.sleep(INTERVAL)
            if os.getppid() != parent:
                os._exit(1)
            self._start_helpers()
            for attempt in self._attempts.values():
                if attempt.fetch is not None:
                    for peer in attempt.fetch.silent_seconds:
                        attempt.fetch.silent_seconds[peer] += INTERVAL
                if attempt.slot is not None or attempt.fetching:
                    attempt.stalled += INTERVAL
                limit = self.view.task_timeout + INTERVAL if self.view else math.inf
                if attempt.slot and attempt.stalled > limit:
                    attempt.timed_out = True
                    attempt.slot.time_out()
