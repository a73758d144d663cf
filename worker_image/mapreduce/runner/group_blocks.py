"""A reducer's keys as blocks of calls. Values are a stream, so they are set aside to be read."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mapreduce.errors import Fault
from mapreduce.output.part_sink import PairOrigin
from mapreduce.runner.bad_records.skipped import SkippedRecords
from mapreduce.runner.calls.call import Call, CallBlock
from mapreduce.runner.calls.spilled_blocks import SpilledBlocks
from mapreduce.shuffle import MergedInput, weigh
from mapreduce.shuffle.portable.stream import Values
from mapreduce.task_context import Progress
from mapreduce.usercode.exceptions import brief

_FIRST_KEYS, _BLOCK_KEYS = 16, 4096
_BLOCK_BYTES = 1 << 20


def place_of_key(keys: Sequence[Any], index: int) -> str:
    return f"in the reducer, at key {brief(keys[index])}"


class GroupBlock(CallBlock):
    def __init__(
        self, folder: Path, memory: int, progress: Progress, skipped: SkippedRecords | None
    ) -> None:
        self._keys: list[Any] = []
        self._spilled = SpilledBlocks(folder, memory)
        self._starts = [0]
        self._weights: list[int] = []
        self._key_bytes = 0
        self._memory, self._skipped, self._progress = memory, skipped, progress

    @property
    def is_full(self) -> bool:
        return self._key_bytes + self._spilled.size >= _BLOCK_BYTES

    def add(self, key: Any, values: Iterable[Any]) -> None:
        block, weight, most = [], 0, min(_BLOCK_BYTES, self._memory)
        spilled = 0
        for value in values:
            block.append(value)
            if (weight := weight + weigh(value)) >= most:
                self._spilled.append(block)
                block, weight, spilled = [], 0, spilled + weight
        if block:
            self._spilled.append(block)
        self._weights.append(spilled + weight)
        self._keys.append(key)
        self._key_bytes += weigh(key)
        self._starts.append(len(self._spilled))
        self.size += 1
        # What is on the disk counts too, so that few files are open at once.
        self.weight = (self._key_bytes + min(self._spilled.size, 8 * _BLOCK_BYTES)) // self.size

    def arguments(self, call: Call, again: bool) -> tuple[Any, ...]:
        return self._keys[call.index], Values(self._values(call.index))

    def weight_of(self, call: Call) -> int:
        return self._weights[call.index]

    def place(self, call: Call) -> str:
        return place_of_key(self._keys, call.index)

    def origin(self) -> PairOrigin:
        return PairOrigin(partial(place_of_key, self._keys), (self._keys, self._spilled.blocks))

    def skip(self, index: int, fault: Fault) -> None:
        assert self._skipped is not None
        self._skipped.add_key(self._keys[index], fault, self._values(index))

    def _values(self, index: int) -> Iterator[Any]:
        progress = self._progress
        for block in range(self._starts[index], self._starts[index + 1]):
            for value in self._spilled.read(block):
                progress.tick()
                yield value


def group_blocks(
    merged: MergedInput,
    folder: Path,
    memory: int,
    progress: Progress,
    skipped: SkippedRecords | None,
    groups: Iterator[tuple[Any, Any]] | None = None,
) -> Iterator[GroupBlock]:
    """`groups` is the rest of a merge that is open. Blocks start small, to be timed early."""
    block, done = GroupBlock(folder, memory, progress, skipped), merged.how_far()[1]
    block.first, keys = merged.group_count, _FIRST_KEYS
    for key, values in merged.groups() if groups is None else groups:
        block.add(key, values)
        if block.size >= keys or block.is_full:
            before, done = done, merged.how_far()[1]
            block.share, following = (done - before) / block.size, block.first + block.size
            yield block
            block = GroupBlock(folder, memory, progress, skipped)
            block.first, keys = following, min(2 * keys, _BLOCK_KEYS)
    if block.size:
        block.share = (merged.how_far()[1] - done) / block.size
        yield block
