"""The process in which tasks, and so the user's code, run: one task after another."""

import contextlib
import faulthandler
import math
import os
import signal
import socket
import sys
import threading
import time
from functools import lru_cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from msgspec import Struct

from mapreduce import allocator
from mapreduce.protocol.plan import InputFile, JobPlan, StagePlan, unpack
from mapreduce.protocol.remote import KeptRequest, ListRequest, ReadRequest, Reply
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.slices import Borrow, BorrowReply, Offer, OfferReply
from mapreduce.protocol.work import Cause, Failure, Map, Reduce, Success
from mapreduce.runner.calls import rate_limiter
from mapreduce.shuffle.loops import free_spare_arena
from mapreduce.spec import JobSpec
from mapreduce.spec.base import to_seconds
from mapreduce.task_context import Progress, TaskContext
from mapreduce.tasks.helping import run_helper
from mapreduce.worker.open_files import flush_open_files
from mapreduce.worker.peak_memory import PeakMemory
from mapreduce.worker.permit_relay import AgentPermits
from mapreduce.worker.run_task import failure_from, run_task
from mapreduce.worker.slot_exit import exit_as_a_program
from mapreduce.worker.slot_messages import (
    LENGTH,
    Advance,
    Answer,
    Done,
    Question,
    SlotWork,
    decode_for_slot,
    framed,
)
from mapreduce.worker.stalls import StallReporter

ADVANCE_INTERVAL = 0.2

Kind = TypeVar("Kind", bound=Answer)


class AgentConnection:
    """Also a task's `RemoteFiles`: the agent makes the calls, so a slot needs no gRPC or secret."""

    def __init__(self, connection: socket.socket, progress: Progress) -> None:
        self._socket, self._incoming = connection, connection.makefile("rb")
        self._progress = progress
        self._make_locks()
        os.register_at_fork(after_in_child=self._make_locks)

    def send(self, message: Struct) -> None:
        with self._sending:
            self._socket.sendall(framed(message))

    def receive(self) -> SlotWork | Answer | None:
        """None once the agent has nothing more for this process."""
        if not (header := self._incoming.read(LENGTH.size)):
            return None
        message: SlotWork | Answer = decode_for_slot(self._incoming.read(*LENGTH.unpack(header)))
        return message

    def list(self, node: str, path: str) -> list[InputFile]:
        return self._relay(ListRequest(node, path)).files

    def read(self, file: InputFile, offset: int, length: int) -> bytes:
        return self._relay(ReadRequest(file, offset, length)).data

    def offer(self, offer: Offer) -> OfferReply:
        return self._ask(offer, OfferReply)

    def borrow(self, borrow: Borrow) -> BorrowReply:
        return self._ask(borrow, BorrowReply)

    def request_kept(self, request: KeptRequest) -> bytes:
        return self._ask(request, Reply).checked().data

    def _relay(self, request: ListRequest | ReadRequest) -> Reply:
        reply = self._ask(request, Reply)
        self._progress.tick()
        return reply.checked()

    def _ask(self, question: Question, kind: type[Kind]) -> Kind:
        with self._asking:
            self.send(question)
            answer = self.receive()
        assert isinstance(answer, kind)
        return answer

    def _make_locks(self) -> None:
        self._sending, self._asking = threading.Lock(), threading.Lock()


class Interruption:
    """The agent's SIGINT, which says that the task is no longer wanted."""

    def __init__(self) -> None:
        self.came = self.in_task = False
        signal.signal(signal.SIGINT, self._handle)

    def _handle(self, *_: object) -> None:
        self.came = True
        if self.in_task:
            raise KeyboardInterrupt


def run_slot(
    connection: socket.socket, permits: socket.socket, settings: WorkerSettings, node: str
) -> NoReturn:
    interruption = Interruption()
    sys.stdout = open(1, "w", 1, "utf-8", "backslashreplace", closefd=False)  # noqa: SIM115
    sys.stderr = sys.stdout
    # A crash then shows the user's line in the log.
    faulthandler.enable(all_threads=False)
    allocator.use_one_allocator()
    allocator.reuse_freed_memory(allocator.FOR_RECORDS)
    inherited = list(sys.modules)
    progress = Progress()
    agent = AgentConnection(connection, progress)
    rate_limiter.ask_permits = AgentPermits(permits)
    stalls = StallReporter(agent.send)
    threading.Thread(target=_report_advances, args=(agent, progress, stalls), daemon=True).start()
    has_code, memory, phase = False, PeakMemory(), None
    # An interrupted task may leave anything half done, so no other follows it in this process.
    while not interruption.came and (work := agent.receive()):
        assert isinstance(work, SlotWork)
        if phase != (phase := (work.attempt.stage, work.attempt.kind)):
            free_spare_arena()
        memory.begin(work.attempt.stage)
        try:
            plans = _plan(work.job_plan, JobPlan), _plan(work.stage_plan, StagePlan)
            context = TaskContext(
                settings, node, _spec(work.spec), *plans, agent, progress, Path(work.folder)
            )
            context.slices, context.crash_searches = agent, work.crash_searches
            stalls.expect(to_seconds(context.spec.faults.task_timeout))
            has_code = context.spec.code is not None
            done = _run(work, context, interruption)
        except Exception as error:
            done = Done(failure_from(error, settings))
        progress.how_far, progress.replayed, progress.stateful_field = Progress().how_far, 0.0, ""
        stalls.expect(math.inf)
        sys.stdout.flush()
        agent.send(Done(done.result, done.output, memory.bytes))
    if has_code:
        exit_as_a_program(inherited)
    os._exit(0)


def _run(work: SlotWork, context: TaskContext, interruption: Interruption) -> Done:
    try:
        interruption.in_task = True
        if interruption.came:
            raise KeyboardInterrupt
        if work.assignment is None:
            run_helper(work.attempt, context)
            flush_open_files()
            return Done(Success())
        done = Done(*run_task(work.assignment, context, work.fetched))
    except KeyboardInterrupt:
        # The agent drops the result of a task that it interrupted, and Ctrl-C never reaches a
        # slot. What remains is a debugger with no terminal, giving up.
        advice = "to stop at a breakpoint(), use mapreduce run --sequential"
        return Done(Failure(Cause.FATAL, f"the job's code was interrupted: {advice}"))
    finally:
        interruption.in_task = False
    if isinstance(done.result, Success) and isinstance(work.assignment.work, Map | Reduce):
        flush_open_files()
    return done


def _report_advances(agent: AgentConnection, progress: Progress, stalls: StallReporter) -> None:
    last, parent = (0, (0, 0.0)), os.getppid()
    while True:
        time.sleep(ADVANCE_INTERVAL)
        if os.getppid() != parent:
            os.killpg(0, signal.SIGKILL)
        # The task's own thread may be changing what `how_far` reads.
        with contextlib.suppress(Exception):
            now = progress.ticks, progress.how_far()
            if now == last:
                stalls.stood_still()
            else:
                last = now
                stalls.advanced()
                done = min(1.0, max(0.0, now[1][1]))
                agent.send(Advance(done, progress.stateful_field, min(done, progress.replayed)))


@lru_cache(maxsize=1)
def _spec(path: str) -> JobSpec:
    return JobSpec.model_validate_json(Path(path).read_bytes())


@lru_cache(maxsize=2)
def _plan(path: str, kind: type[Struct]) -> Any:
    return unpack(Path(path).read_bytes(), kind) if path else None
