"""Cuts a task's waiting calls into slices for helpers, and takes in what comes back."""

import itertools
import math
import secrets
from collections import deque
from collections.abc import Callable

import msgspec

from mapreduce.protocol.slices import MAX_HELPERS, Offer, Slice, SliceExchange
from mapreduce.runner.slices.messages import (
    SLICE_SECONDS,
    WORTH_HELP,
    CallReply,
    HelperSetup,
    LentCall,
    SliceReply,
)
from mapreduce.runner.slices.pace import Pace
from mapreduce.runner.slices.packing import pack_arguments
from mapreduce.runner.slices.window import HeldCall, Window

_SLICE_BYTES = 4 << 20
_SLICE_CALLS = 3000


class Lender:
    def __init__(
        self,
        exchange: SliceExchange,
        setup: HelperSetup,
        window: Window,
        pace: Pace,
        concurrency: int,
        arrived: Callable[[HeldCall, CallReply], None],
    ) -> None:
        self._exchange, self._setup = exchange, msgspec.msgpack.encode(setup)
        self._window, self._pace, self._arrived = window, pace, arrived
        self.offered: dict[int, list[HeldCall]] = {}
        self._concurrency, self._room = concurrency, 0
        self.is_divided = False
        # An attempt may take several processes, and a late answer must fit no later slice.
        self._numbers = itertools.count(secrets.randbits(48))

    @property
    def calls_per_slice(self) -> int:
        if not (seconds := self._pace.call_seconds):
            return self._concurrency
        return max(1, min(_SLICE_CALLS, int(SLICE_SECONDS / seconds)))

    def exchange(self, *, is_costly: bool, patience: float | None, is_failing: bool) -> None:
        """`patience` is set while the task's own slot has room and no call to make."""
        if not (is_costly or self.offered or (self.is_divided and self._pace.call_seconds)):
            return
        self.is_divided, lends = is_costly, is_costly and not is_failing
        slices = list(filter(None, (self._cut() for _ in range(self._room if lends else 0))))
        calls = len(self._window.waiting) + sum(map(len, self.offered.values()))
        shares = math.ceil(calls / self.calls_per_slice * SLICE_SECONDS / WORTH_HELP)
        wanted = min(MAX_HELPERS, calls, shares) if lends else 0
        offer = Offer(self._setup, wanted if is_costly else None, slices, patience, not lends)
        reply = self._exchange.offer(offer)
        self._room = reply.room
        for answer in reply.answered:
            self._take_in(answer)
        for number in reversed(reply.unstarted):
            self._take_back(number, 0, self._window.waiting)
        # One of these may have killed its helper, and would go on to kill the others.
        for number in reply.lost:
            self._take_back(number, 0, self._window.staying)
        if reply.answered or reply.unstarted or reply.lost:
            self._window.changed.set()

    def withdraw(self) -> None:
        if self.is_divided or self.offered:
            self._exchange.offer(Offer(b"", None, recall=True))

    def _cut(self) -> Slice | None:
        window, number = self._window, next(self._numbers)
        # Slices shrink towards the end, so that all slots finish together.
        share = len(window.waiting) // (2 * len(self.offered) + 2)
        most = max(1, min(self.calls_per_slice, max(share, self._concurrency // 2)))
        in_order = self.offered[number] = []
        calls, size = list[LentCall](), 0
        while len(calls) < most and size < _SLICE_BYTES:
            if (held := window.take(is_own_slot=False)) is None:
                break
            if (arguments := pack_arguments(held.call)) is None:
                window.staying.append(held)
                continue
            in_order.append(held)
            calls.append(LentCall(held.call.block.path, held.call.size, arguments))
            size += len(arguments)
        if not calls:
            del self.offered[number]
            return None
        return Slice(number, msgspec.msgpack.encode(calls))

    def _take_in(self, answer: Slice) -> None:
        returned = msgspec.msgpack.decode(answer.data, type=SliceReply)
        for held, reply in zip(self.offered.get(answer.number, ()), returned.calls, strict=False):
            self._arrived(held, reply)
        if returned.calls:
            self._pace.note(returned.seconds, len(returned.calls))
            self._pace.costly_seconds += returned.seconds
        self._take_back(answer.number, len(returned.calls), self._window.waiting)

    def _take_back(self, number: int, start: int, to: deque[HeldCall]) -> None:
        to.extendleft(reversed(self.offered.get(number, [])[start:]))
        self.offered.pop(number, None)
