"""Decides when a task's new outcomes are written, and finds those of earlier attempts."""

import threading
import time
from collections import deque

from mapreduce.output.kept_slices import KeptSlices, Outcomes
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.slices.packing import call_checksum, unpack_outcome
from mapreduce.task_context import TaskContext

WORTH_KEEPING = 0.1
"""Seconds of costly calls, before which a task writes no slice."""
WORTH_A_WRITE = 0.005
"""The same, for a task that ends without having found its calls cheap."""
KEEP_SECONDS = 10.0
"""Or a hundredth of the attempt's time so far, if that is longer."""
_MOST_BYTES, _MOST_OUTCOMES = 8 << 20, 4096
"""So that the last write, which the task waits for, is short."""
_MOST_UNWRITTEN = 64 << 20
_CHECKSUM_BYTES = 8


class SliceKeeper:
    """Outcomes are kept with a `checksum` of their record and its position, if those could vary."""

    def __init__(self, context: TaskContext, slices: KeptSlices, *, checks_arguments: bool) -> None:
        self._context, self._slices, self._checks_arguments = context, slices, checks_arguments
        self._found: Outcomes = {}
        self._new: deque[tuple[int, bytes]] = deque()
        self._unwritten = 0
        """The bytes of new outcomes, which two threads add to."""
        self._counting, self._writing = threading.Lock(), threading.Lock()
        self._began = self._written = time.monotonic()

    @property
    def has_more(self) -> bool:
        return bool(self._found) or self._slices.has_unread

    def checksum(self, call: Call) -> int:
        """Ask before the call is made, since the function may change its record."""
        return call_checksum(call) if self._checks_arguments else 0

    def take(self, number: int, checksum: int) -> Outcome | None:
        """Ask in rising order."""
        self._found |= {n: d for n, d in self._slices.read_up_to(number).items() if n >= number}
        data = self._found.pop(number, b"")
        if data[:_CHECKSUM_BYTES] != checksum.to_bytes(_CHECKSUM_BYTES):
            return None
        return unpack_outcome(data[_CHECKSUM_BYTES:], self._context, is_from_store=True)

    def add(self, number: int, checksum: int, outcome: bytes) -> None:
        self._new.append((number, checksum.to_bytes(_CHECKSUM_BYTES) + outcome))
        with self._counting:
            self._unwritten += _CHECKSUM_BYTES + len(outcome)

    def write_if_due(self) -> None:
        now = time.monotonic()
        is_late = now - self._written >= max(KEEP_SECONDS, (now - self._began) / 100)
        if is_late or self._unwritten >= _MOST_BYTES or len(self._new) >= _MOST_OUTCOMES:
            self.write()

    def wait_for_slow_store(self) -> None:
        if self._unwritten >= _MOST_UNWRITTEN:
            self.write()

    def write(self) -> None:
        with self._writing:
            self._write_new()

    def _write_new(self) -> None:
        """In files of bounded size, since each is copied on its way."""
        self._written, left = time.monotonic(), len(self._new)
        while left:
            outcomes, size = Outcomes(), 0
            while left and size < _MOST_BYTES:
                number, outcomes[number] = self._new.popleft()
                size, left = size + len(outcomes[number]), left - 1
            self._slices.write(outcomes, under=min(outcomes))
            with self._counting:
                self._unwritten -= size
