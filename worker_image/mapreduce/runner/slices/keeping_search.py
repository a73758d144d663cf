"""A crash search that pays for no costly record twice.

It leaves out the calls that are kept already, and keeps those that it makes, so that the real run
only replays them. Its children cannot share the store's client, so they write to a file.
"""

import os
import struct
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from mapreduce import task
from mapreduce.runner.bad_records.crash_search import CrashSearch
from mapreduce.runner.calls.call import Call, CallBlock
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.caller import Caller
from mapreduce.runner.calls.outcome import Holding
from mapreduce.runner.slices.keeper import WORTH_KEEPING, Keeper
from mapreduce.runner.slices.pace import allowed_seconds
from mapreduce.runner.slices.packing import pack_outcome
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import ErrorExplainer

_HEAD = struct.Struct("<QdQ")
"""A call's number and seconds, and the length of its outcome, which follows."""
_LARGEST = 1 << 30


class KeepingSearch(CrashSearch):
    def __init__(
        self,
        function: UserFunction,
        policy: CallPolicy,
        capture: Callable[[Any], Any],
        explainer: ErrorExplainer,
        folder: Path,
        keeper: Keeper,
    ) -> None:
        super().__init__(function, policy)
        # The shared memory serves as the `Holding`, so that the parent sees a child's advances.
        holding = cast(Holding, self.shared)
        holding.capture, holding.folder, holding.memory = capture, folder, policy.memory
        # A child makes one call at a time, and cannot ask the agent for anything.
        is_simple = policy == CallPolicy(retries=policy.retries, skips=True)
        self._caller = Caller(function, policy, holding, explainer, {}) if is_simple else None
        self._keeper, self._folder = keeper, folder
        self._checks: dict[int, int] = {}
        """Of the block's calls that are not kept."""
        self._seconds = 0.0

    def search(self, block: CallBlock) -> None:
        calls = (call for call in block.calls() if call.index not in block.sampled)
        checks = {call.number: self._keeper.check(call) for call in calls}
        self._checks = {n: check for n, check in checks.items() if not self._keeper.take(n, check)}
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile("a+b", buffering=0, dir=self._folder) as self._made:
            try:
                if self._checks:
                    super().search(block)
            finally:
                self._keep_what_was_made()

    def _call(self, call: Call, again: bool) -> None:
        block = call.block
        if not block.is_batch and call.number not in self._checks:
            return
        if self._caller is None or (block.is_batch and not 0 < call.size == block.size):
            super()._call(call, again)
            return
        task.input_path, began = block.path, time.monotonic()
        outcome = self._caller.call(call)
        seconds = time.monotonic() - began
        is_costly = seconds > allowed_seconds(call.size, block.weight_of(call) + outcome.weight)
        if is_costly and not outcome.is_fatal and (data := pack_outcome(outcome, None, _LARGEST)):
            self._made.write(_HEAD.pack(call.number, seconds, len(data)) + data)

    def _keep_what_was_made(self) -> None:
        file, offset = self._made.fileno(), 0
        while len(head := os.pread(file, _HEAD.size, offset)) == _HEAD.size:
            number, seconds, length = _HEAD.unpack(head)
            if len(data := os.pread(file, length, offset + _HEAD.size)) < length:
                break
            offset += _HEAD.size + length
            self._seconds += seconds
            self._keeper.add(number, self._checks[number], data)
            self._keeper.write_if_due()
        if self._seconds >= WORTH_KEEPING:
            self._keeper.write()
