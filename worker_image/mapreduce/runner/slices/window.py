"""The calls of a task that have been read and not yet replayed. Two threads take from them."""

import threading
from collections import deque

from msgspec import Struct

from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome

_CALL_BYTES = 512


class HeldCall(Struct):
    call: Call
    check: int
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

    def take(self, *, is_own_slot: bool) -> HeldCall | None:
        for in_order in (self.staying, self.waiting) if is_own_slot else (self.waiting,):
            try:
                return in_order.popleft()
            except IndexError:
                continue
        return None
