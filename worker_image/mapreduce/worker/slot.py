"""The agent's side of a slot: it runs one attempt, and survives whatever the process does."""

import asyncio
import contextlib
import os
import re
import signal
import socket
from collections.abc import Awaitable, Callable
from itertools import islice, takewhile
from typing import Any

from msgspec.structs import replace

from mapreduce.errors import OutOfMemoryError
from mapreduce.protocol.control import STOP_SECONDS
from mapreduce.protocol.remote import KeptRequest, ListRequest, ReadRequest, Reply
from mapreduce.protocol.slices import Borrow, BorrowReply, Offer, OfferReply
from mapreduce.protocol.work import Cause, Failure
from mapreduce.usercode.exceptions import ENGINE
from mapreduce.worker import slot_parent
from mapreduce.worker.permit_relay import PermitRelay
from mapreduce.worker.slot_messages import (
    LENGTH,
    Advance,
    Done,
    SlotWork,
    Stall,
    decode_for_agent,
    framed,
)
from mapreduce.worker.stalls import SECONDS_TO_ANSWER
from mapreduce.worker.task_log import TaskLog

Relay = Callable[[ListRequest | ReadRequest | KeptRequest], Awaitable[Reply]]
Exchange = Callable[[Any], Awaitable[OfferReply | BorrowReply]]
"""Answers a task's `Offer`, or a helper's `Borrow`."""
_STACK_DUMP = "Stack (most recent call first):\n"
_CODE_FOLDER = re.compile(r'(?<=File ")/[^"]*/code/[0-9a-f]+/')


class Slot:
    def __init__(
        self, parent: socket.socket, relay: Relay, permits: PermitRelay, log_times: bool
    ) -> None:
        self._parent, self._relay, self._permits = parent, relay, permits
        self._log_times = log_times
        self._timing_out: asyncio.TimerHandle | None = None
        self._stalled_at = ""
        self._peak_memory: dict[int, int] = {}
        self._parent.setblocking(False)
        self._exit: asyncio.Task[int] | None = None
        self._stopping: asyncio.TimerHandle | None = None
        self.exit_timed_out = self._is_running = False

    @property
    def is_open(self) -> bool:
        return self._exit is not None and not self._exit.done()

    def peak_memory(self, stage: int) -> int:
        """As of its last task, and 0 once its process has ended."""
        return self._peak_memory.get(stage, 0) if self.is_open else 0

    async def run(
        self, work: SlotWork, advanced: Callable[[Advance], None], slices: Exchange
    ) -> Done:
        if self._exit is not None and self._exit.done():
            self._log.close()
            self._exit = None
        if self._exit is None:
            await self._start_process()
        assert self._exit is not None
        self._log.begin(f"{work.attempt.task_name}.{work.attempt.number}")
        self._stalled_at, self._is_running = "", True
        try:
            done = await self._exchange(work, advanced, slices)
        except (asyncio.IncompleteReadError, ConnectionError):
            self.kill()
            done = Done(_failure_of_exit(code := await self._exit), exit_code=code)
        self._is_running, self._peak_memory = False, {work.attempt.stage: done.peak_memory}
        tail = self._log.end()
        if self._timing_out is not None:
            self._timing_out.cancel()
            self._timing_out = None
            if isinstance(done.result, Failure):
                where = _CODE_FOLDER.sub("", self._stalled_at) or _frames_of_crash(tail).strip("\n")
                return Done(Failure(Cause.TIMEOUT, where, tail.partition(_STACK_DUMP)[0]))
        if isinstance(done.result, Failure):
            has_crashed = done.result.cause is Cause.CRASH
            message = done.result.message + (_frames_of_crash(tail) if has_crashed else "")
            failure = replace(done.result, message=message, log_tail=tail)
            return Done(failure, exit_code=done.exit_code if has_crashed else None)
        return done

    def kill(self) -> None:
        """End the process. `run` then returns a failure."""
        if self.is_open:
            self._parent.send(slot_parent.KILL)
            self._writer.transport.abort()

    def time_out(self) -> None:
        """Ask where the code stands, and then kill. That is the message of `run`'s failure."""
        if self._is_running and self._timing_out is None:
            self._parent.send(slot_parent.ASK_WHERE)
            self._timing_out = asyncio.get_running_loop().call_later(SECONDS_TO_ANSWER, self.kill)

    def stop(self) -> None:
        """Interrupt the task, so that the process can end normally. Kill it if the task goes on."""
        if self.is_open and not self._writer.transport.is_closing():
            self._parent.send(slot_parent.INTERRUPT)
            self._stopping = asyncio.get_running_loop().call_later(STOP_SECONDS, self.kill)

    async def settle(self, exit_seconds: float) -> None:
        """Wait out a stop or a kill, so that it cannot land on the next attempt."""
        if self._stopping is not None:
            self._stopping.cancel()
            self._stopping = None
            await self.end(exit_seconds)
        elif self._exit is not None and self._writer.transport.is_closing():
            await self._exit

    async def end(self, seconds: float) -> None:
        """Let an idle process exit as a program does."""
        if self._exit is None:
            return
        self._log.begin("exit")
        with contextlib.suppress(OSError):
            self._writer.write_eof()
        await asyncio.wait([self._exit], timeout=seconds)
        self.exit_timed_out |= self.is_open
        self.kill()
        await self._exit
        self._log.end()

    async def _exchange(
        self, work: SlotWork, advanced: Callable[[Advance], None], slices: Exchange
    ) -> Done:
        self._writer.write(framed(work))
        while True:
            (length,) = LENGTH.unpack(await self._reader.readexactly(LENGTH.size))
            match message := decode_for_agent(await self._reader.readexactly(length)):
                case Done():
                    return message
                case Advance():
                    advanced(message)
                case Stall():
                    self._stalled_at = message.where
                case Offer() | Borrow():
                    self._writer.write(framed(await slices(message)))
                case _:
                    self._writer.write(framed(await self._relay(message)))

    async def _start_process(self) -> None:
        ours, theirs = socket.socketpair()
        log, output = os.pipe()
        permits, their_permits = socket.socketpair(type=socket.SOCK_DGRAM)
        descriptors = [theirs.fileno(), their_permits.fileno(), output]
        socket.send_fds(self._parent, [slot_parent.START], descriptors)
        theirs.close()
        their_permits.close()
        self._serving = asyncio.create_task(self._permits.serve(permits))
        os.close(output)
        self._log = TaskLog(log, self._log_times)
        self._reader, self._writer = await asyncio.open_unix_connection(sock=ours, limit=2**22)
        self._exit = asyncio.create_task(self._wait_for_exit())

    async def _wait_for_exit(self) -> int:
        data = await asyncio.get_running_loop().sock_recv(self._parent, slot_parent.EXIT_CODE.size)
        if not data:
            # Without its parent the slot cannot start again, so the whole worker is replaced.
            os._exit(1)
        self._serving.cancel()
        # The process's own children may hold its socket open.
        self._writer.transport.abort()
        (code,) = slot_parent.EXIT_CODE.unpack(data)
        return int(code)


def _frames_of_crash(log: str) -> str:
    """The innermost lines of the stack that `faulthandler` printed, up to the engine's own."""
    stack = log.partition("(most recent call first):\n")[2].splitlines()
    frames = takewhile(lambda line: line.startswith("  File") and ENGINE not in line, stack)
    return "".join("\n" + _CODE_FOLDER.sub("", frame) for frame in islice(frames, 10))


def _failure_of_exit(code: int) -> Failure:
    if code == -signal.SIGKILL:
        message = str(OutOfMemoryError("the task's process"))
        return Failure(Cause.INFRASTRUCTURE, message, out_of_memory=True)
    how = f"exited with status {code}"
    with contextlib.suppress(ValueError):
        how = f"died of {signal.Signals(-code).name}"
    return Failure(Cause.CRASH, f"the task's process {how}")
