"""What a crash search knows so far: the calls that kill their process, and the costly outcomes."""

import errno
import os
import struct
import time
import weakref
from collections import defaultdict

from mapreduce.runner.bad_records.crash_marks import CallsInFlight, Marks, Span, deaths_in
from mapreduce.runner.calls.call import Call
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.slices.pace import allowed_seconds
from mapreduce.runner.slices.packing import call_checksum, pack_outcome, unpack_outcome
from mapreduce.task_context import TaskContext

_HEADER = struct.Struct("<QQQQ")
"""A call's number, size and checksum, and the length of its outcome, which follows."""
_LARGEST = 1 << 30
_GROUPS = 16
"""The suspects of one death are made again in this many groups, and so on until one is alone."""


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
        self.marks = Marks.in_folder(folder)
        self._in_flight = CallsInFlight(folder, policy.concurrency)
        self._suspects: dict[Span, int] = {}
        """The most suspects in a group with each. Below 2, it is made alone."""
        self._deaths_alone = defaultdict[Span, list[str]](list)
        for calls, how in deaths_in(folder):
            for span in calls:
                most = min(len(calls), self._suspects.get(span, len(calls)))
                self._suspects[span] = most // _GROUPS
            if len(calls) == 1:
                self._deaths_alone[calls[0]].append(how)
        records = sorted(s for s, hows in self._deaths_alone.items() if s[1] <= 1 and len(hows) > 1)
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
        """How its process died, if it has done so twice."""
        span = call.number, call.size
        if self.one_too_many and call.number > self.one_too_many[0]:
            span = self.one_too_many
        deaths = self._deaths_alone.get(span, [])
        return deaths[-1] if len(deaths) > 1 else None

    def edges_of_groups(self) -> list[int]:
        """The numbers of records across which calls must not overlap."""
        edges: list[int] = []
        members = most = 0
        for number, size in sorted(self._suspects.keys() - self._saved.keys()):
            members, most = members + 1, min(most, self._suspects[number, size])
            if members > most:
                edges += [number, number]
                members, most = 1, self._suspects[number, size]
            edges[-1] = max(edges[-1], number + max(1, size))
        return sorted(edges)

    def outcome_of(self, call: Call) -> Outcome | None:
        saved = self._saved.get((call.number, call.size))
        if saved is None or saved[0] != self._checksum(call):
            return None
        return unpack_outcome(os.pread(self._file, *saved[1:]), self._context, is_from_store=False)

    def begin(self, call: Call) -> tuple[float, int]:
        """A call that has passed once, and now crashes, is not the cause. So it is not marked."""
        if self.is_searching and call.number >= self.marks.passed:
            self._in_flight.add((call.number, call.size))
        return time.monotonic(), self._checksum(call)

    def end(self, call: Call, outcome: Outcome, begun: tuple[float, int]) -> None:
        if not self.is_searching:
            return
        self._in_flight.discard((call.number, call.size))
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
