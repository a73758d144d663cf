"""A crash search that pays for no costly record twice.

It leaves out the calls that are kept already, and keeps those that it makes, so that the real run
only replays them. Its children cannot share the store's client, so they write to a file.
"""

import os
import struct
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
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
from mapreduce.usercode.event_loop import run_on_loop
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
        self._holding, self._explainer = holding, explainer
        self._keeper, self._folder = keeper, folder
        self._checksums: dict[int, int] = {}
        """Of the block's calls that are not kept."""
        self._seconds, self._offset = 0.0, 0

    @cached_property
    def _caller(self) -> Caller:
        """A child's. It makes one call at a time, and has a permit for only one try."""
        policy = replace(self._policy, concurrency=1)
        if policy.rate_limit:
            policy = CallPolicy(policy.is_async)
        return Caller(self._function, policy, self._holding, self._explainer, {})

    def search(self, block: CallBlock) -> None:
        calls = (call for call in block.calls() if call.index not in block.sampled)
        checksums = {call.number: self._keeper.checksum(call) for call in calls}
        self._checksums = {n: c for n, c in checksums.items() if not self._keeper.take(n, c)}
        self._folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile("a+b", buffering=0, dir=self._folder) as self._made:
            self._offset = 0
            try:
                if self._checksums:
                    super().search(block)
            finally:
                if self._seconds >= WORTH_KEEPING or not self._policy.is_inline:
                    self._keeper.write()

    def _search_rows(self, call: Call) -> None:
        if call.block.is_batch or call.number in self._checksums:
            super()._search_rows(call)

    def _wait_for(self, child: int) -> int:
        pause = 0.001
        while True:
            has_ended, status = os.waitpid(child, os.WNOHANG)
            self._keep_what_was_made()
            if has_ended:
                return status
            time.sleep(pause := min(1.2 * pause, 0.1))

    def _call(self, call: Call, again: bool) -> None:
        block = call.block
        if not block.is_batch and call.number not in self._checksums:
            return
        if block.is_batch and not 0 < call.size == block.size:
            super()._call(call, again)
            return
        task.input_path, began = block.path, time.monotonic()
        settle, is_async = partial(self._caller.settle, call), self._policy.is_async
        outcome = run_on_loop(settle) if is_async else self._caller.call(call)
        if outcome.error and outcome.is_fatal:
            raise outcome.error
        seconds = time.monotonic() - began
        is_costly = seconds > allowed_seconds(call.size, block.weight_of(call) + outcome.weight)
        is_worth = is_costly or not self._policy.is_inline
        if is_worth and (data := pack_outcome(outcome, None, _LARGEST)):
            self._made.write(_HEAD.pack(call.number, seconds, len(data)) + data)

    def _keep_what_was_made(self) -> None:
        file, offset = self._made.fileno(), self._offset
        while len(head := os.pread(file, _HEAD.size, offset)) == _HEAD.size:
            number, seconds, length = _HEAD.unpack(head)
            if len(data := os.pread(file, length, offset + _HEAD.size)) < length:
                break
            self._offset = offset = offset + _HEAD.size + length
            self._seconds += seconds
            self._keeper.add(number, self._checksums[number], data)
            self._keeper.write_if_due()
