"""Carries slots' requests for permits to the master, and its grants back.

A slot has a socket for this alone, since a wait may be long and a grant must not be late.
"""

import asyncio
import contextlib
import itertools
import socket
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from mapreduce.protocol.permits import GRACE, Grant, PermitRequest, Permits
from mapreduce.runner.calls.rate_limiter import LONGEST_WAIT

_MESSAGE_BYTES = 2048
_LEAST_GRACE = 0.02
_encode = msgspec.msgpack.encode


class AgentPermits:
    """The slot's end."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._socket.settimeout(LONGEST_WAIT)
        self._asked: PermitRequest | None = None

    def __call__(self, request: PermitRequest) -> Permits | None:
        with contextlib.suppress(TimeoutError):
            if request != self._asked:
                self._socket.send(_encode(request))
                self._asked = request
            permits = msgspec.msgpack.decode(self._socket.recv(_MESSAGE_BYTES), type=Permits)
            if permits.number == request.number:
                return permits
        return None


@dataclass
class _Waiting:
    request: PermitRequest
    answer: Callable[[Permits], object]
    sent: float | None = None


class PermitRelay:
    def __init__(self, report_now: Callable[[], object]) -> None:
        self._report_now = report_now
        self._numbers = itertools.count()
        self._waiting: dict[int, _Waiting] = {}
        self._round_trips: deque[float] = deque(maxlen=8)

    async def serve(self, slot: socket.socket) -> None:
        """Until it is cancelled. A slot's request replaces its earlier one."""

        def answer(permits: Permits) -> None:
            with contextlib.suppress(OSError):
                slot.send(_encode(permits))

        with slot, contextlib.suppress(OSError):
            slot.setblocking(False)
            while True:
                message = await asyncio.get_running_loop().sock_recv(slot, _MESSAGE_BYTES)
                self.ask(msgspec.msgpack.decode(message, type=PermitRequest), answer)

    def ask(self, request: PermitRequest, answer: Callable[[Permits], object]) -> None:
        self._waiting = {n: each for n, each in self._waiting.items() if each.answer is not answer}
        self._waiting[next(self._numbers)] = _Waiting(request, answer)
        self._report_now()

    def begin_stream(self) -> None:
        for waiting in self._waiting.values():
            waiting.sent = None

    def take_requests(self, now: float) -> list[PermitRequest]:
        unsent = {number: each for number, each in self._waiting.items() if each.sent is None}
        for waiting in unsent.values():
            waiting.sent = now
        return [replace(waiting.request, number=number) for number, waiting in unsent.items()]

    def deliver(self, grant: Grant, now: float) -> None:
        waiting = self._waiting.pop(grant.number, None)
        if waiting is None or waiting.sent is None:
            return
        # A delay that every grant has moves them all alike. Only what is beyond it bunches calls.
        round_trip = max(0.0, now - waiting.sent - grant.queued)
        grace = GRACE - max(0.0, round_trip - min(self._round_trips, default=0.0))
        self._round_trips.append(round_trip)
        count = grant.count if grace >= _LEAST_GRACE else 0
        waiting.answer(Permits(waiting.request.number, count, now + grant.delay, grace))
