"""The calls of a task that have been read and not yet replayed. Two threads take from them."""

import threading
from collections import deque
from contextlib import suppress

from msgspec import Struct

from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome

WINDOW_BYTES = 64 << 20
"""Calls run ahead of a slow one until their records, or their outcomes, weigh this much."""
_CALL_BYTES = 512


class HeldCall(Struct, eq=False):
    call: Call
    checksum: int
    outcome: Outcome | None = None

    @property
    def weight(self) -> int:
        return _CALL_BYTES + self.call.size * self.call.block.weight


class Window:
    def __init__(self) -> None:
        self.in_order: deque[HeldCall] = deque()
        """All of them, in input order."""
        self.waiting: deque[HeldCall] = deque()
        """Those that any slot may take."""
        self.staying: deque[HeldCall] = deque()
        """Those that only the task's own slot may take."""
        self.changed = threading.Event()
        self.yielded = 0
        """The weight of the outcomes in `in_order`."""
        self.arrived = self.unpacked = 0
        """The bytes that helpers have sent. Each thread adds to only one of these."""

    @property
    def is_full(self) -> bool:
        """Of outcomes that wait for an earlier one."""
        return self.yielded + self.arrived - self.unpacked >= WINDOW_BYTES

    def take(self, *, is_own_slot: bool) -> HeldCall | None:
        """A full window gives only the call that the others' outcomes wait for."""
        if self.is_full:
            return self._take_first() if is_own_slot and self.in_order else None
        for calls in (self.staying, self.waiting) if is_own_slot else (self.waiting,):
            try:
                return calls.popleft()
            except IndexError:
                continue
        return None

    def _take_first(self) -> HeldCall | None:
        for calls in (self.staying, self.waiting):
            with suppress(ValueError):
                calls.remove(first := self.in_order[0])
                return first
        return None
