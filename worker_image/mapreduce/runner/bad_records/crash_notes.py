"""What a crash search knows so far: the calls that kill their process, and the costly outcomes."""

import errno
import os
import struct
import time
import weakref
from collections import Counter

from mapreduce.runner.bad_records import crash_marks
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.slices.pace import allowed_seconds
from mapreduce.runner.slices.packing import call_checksum, pack_outcome, unpack_outcome
from mapreduce.task_context import TaskContext

_HEADER = struct.Struct("<QQQQ")
"""A call's number, size and checksum, and the length of its outcome, which follows."""
_LARGEST = 1 << 30


class CrashNotes:
    """They are on the attempt's own disk, since a process may die long before it writes a slice."""

    def __init__(
        self, context: TaskContext, name: str, policy: CallPolicy, *, stateless: bool, varies: bool
    ) -> None:
        """`varies` says that the records need not be the same each time that they are read."""
        assert context.crash_searches is not None
        folder = context.crash_searches / name
        self._context, self._policy = context, policy
        self.is_stateless, self._varies = stateless, varies
        self.marks = crash_marks.Marks.in_folder(folder)
        deaths = crash_marks.deaths_in(folder)
        self._suspects = times = Counter((number, size) for number, size, _ in deaths)
        # A record gets a second try. A batch's is to be halved.
        self._crashes = {
            (n, size): how for n, size, how in deaths if size > 1 or times[n, size] > 1
        }
        records = sorted(call for call in self._crashes if call[1] <= 1)
        is_over = len(records) > context.spec.faults.max_skipped_records
        self.one_too_many = records[-1] if is_over else None
        """The record that fails the job, after which nothing is worth a call."""
        self._file = os.open(folder / "outcomes", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        weakref.finalize(self, os.close, self._file)
        self._saved = self._find_saved()

    @property
    def is_searching(self) -> bool:
        return not self.marks.is_finished

    def knows(self, call: Call) -> bool:
        """Such a call is not for a helper."""
        span = call.number, call.size
        return span in self._saved or span in self._suspects or self.death_of(call) is not None

    def death_of(self, call: Call) -> str | None:
        if self.one_too_many and call.number > self.one_too_many[0]:
            return self._crashes[self.one_too_many]
        return self._crashes.get((call.number, call.size))

    def outcome_of(self, call: Call) -> Outcome | None:
        saved = self._saved.get((call.number, call.size))
        if saved is None or saved[0] != self._checksum(call):
            return None
        return unpack_outcome(os.pread(self._file, *saved[1:]), self._context, is_from_store=False)

    def begin(self, call: Call) -> tuple[float, int]:
        """A call that has passed once, and now crashes, is not the cause. So it is not marked."""
        if self.is_searching and call.number >= self.marks.passed:
            marks = self.marks
            marks.number, marks.size = call.number, call.size
            marks.begun = max(marks.begun, call.number + max(1, call.size))
            marks.state = crash_marks.ALONE if self.is_alone(call) else crash_marks.OVERLAPPING
        return time.monotonic(), self._checksum(call)

    def end(self, call: Call, outcome: Outcome, begun: tuple[float, int]) -> None:
        if not self.is_searching:
            return
        if self.is_alone(call):
            self.marks.state = crash_marks.IDLE
        began, checksum = begun
        allowed = allowed_seconds(call.size, call.block.weight_of(call) + outcome.weight)
        is_costly = not self._policy.is_inline or time.monotonic() - began > allowed
        is_worth = self.is_stateless and is_costly and outcome.fault is None
        if is_worth and (data := pack_outcome(outcome, None, _LARGEST)):
            self.save(call, checksum, data)

    def save(self, call: Call, checksum: int, outcome: bytes) -> None:
        if self.is_searching:
            header = _HEADER.pack(call.number, call.size, checksum * self._varies, len(outcome))
            if os.write(self._file, header + outcome) < len(header) + len(outcome):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def is_alone(self, call: Call) -> bool:
        return self._policy.concurrency == 1 or call.number < self.marks.alone_until

    def _checksum(self, call: Call) -> int:
        return call_checksum(call) if self._varies and self.is_stateless else 0

    def _find_saved(self) -> dict[tuple[int, int], tuple[int, int, int]]:
        """Each outcome's checksum, length and offset. A death may have cut the last one short."""
        saved, end, whole = {}, 0, os.fstat(self._file).st_size
        while (start := end + _HEADER.size) <= whole:
            number, size, checksum, length = _HEADER.unpack(os.pread(self._file, _HEADER.size, end))
            if start + length > whole:
                break
            saved[number, size], end = (checksum, length, start), start + length
        os.ftruncate(self._file, end)
        return saved
