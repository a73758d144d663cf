"""Maps sampled records with a Python mapper. One that fails is left to its map task."""

import itertools
import math
import operator
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from mapreduce import counting, task
from mapreduce.formats.read.piece import RecordBlock
from mapreduce.protocol.plan import Piece, Split
from mapreduce.runner.bad_records.crash_search import CrashSearch
from mapreduce.runner.calls.call import CallBlock, calls_of
from mapreduce.runner.calls.ordered_calls import OrderedCalls
from mapreduce.runner.calls.policy import CallPolicy
from mapreduce.runner.calls.replay import Replay
from mapreduce.runner.map_calls import identity
from mapreduce.runner.record_blocks import BatchRows, Records
from mapreduce.runner.sample_reader import FEWEST_PER_PARTITION, SamplePoint, SampleReader
from mapreduce.runner.sinks import PlainSink, add_output, add_pairs
from mapreduce.runner.slices.opening import StatelessFunction, split_identity
from mapreduce.runner.slices.sampled_calls import LARGEST_SAMPLED_BATCH
from mapreduce.runner.yielded_batches import batch_columns
from mapreduce.spec import Input
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions

_KEYS_PER_BLOCK = 1024
_Drawn = tuple[Sequence[CallBlock], Piece, float]
"""Blocks, where they are from, and the share of the input that they stand for."""


class KeySample(PlainSink):
    """A sink that keeps a bounded sample of keys, each weighted by the input it stands for.

    It captures values too, since a map task may replay the call.
    """

    pairs = 0

    def __init__(self, records: int, chance: random.Random, affordable: int = 256 << 20) -> None:
        """Splits of `affordable` bytes in all may be read to their ends."""
        self.weight, self.affordable = 1.0, affordable
        self.records, self.chance = records, chance
        # Not `chance`, since records are drawn while earlier ones are still being mapped.
        self._thinning = random.Random(chance.random())
        self._size = 2 * records
        self._keys: list[Any] = []
        self._weights: list[float] = []

    def add_batch(self, batch: Any) -> None:
        from mapreduce.arrow.to_python import to_python

        self.take(to_python(batch_columns(batch)[0]), ())

    def take(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        if kept := self._thinning.sample(keys, min(len(keys), _KEYS_PER_BLOCK)):
            self._keys += kept
            self._weights += [self.weight * len(keys) / len(kept)] * len(kept)
        if len(self._keys) > 2 * self._size:
            even = sum(self._weights) / self._size
            self._keys = self.keys()
            self._weights = [even] * len(self._keys)

    def keys(self) -> list[Any]:
        """Keys of equal weight: each appears in proportion to its own."""
        scale = min(self._size, 4 * len(self._keys)) / (sum(self._weights) or 1)
        ends = [round(end * scale) for end in itertools.accumulate(self._weights)]
        copies = map(operator.sub, ends, [0, *ends])
        return [key for key, count in zip(self._keys, copies, strict=True) for _ in range(count)]


class InputSampler:
    def __init__(
        self, context: TaskContext, functions: Functions, source: Input, sample: KeySample
    ) -> None:
        chosen = source.mapper or functions.step.mapper
        mapper = functions.choose("mapper", chosen)
        self._mapper = mapper if callable(mapper) else identity
        self._rows = chosen.batch_size if chosen else None
        self._reader = SampleReader(context, functions.reader(source.reader), self._rows)
        self._context, self._functions, self._sample = context, functions, sample
        self._policy = CallPolicy.of(chosen, is_async=functions.is_async(chosen), skips=True)
        self._search = CrashSearch(self._mapper, self._policy)
        self._chosen, self._has_reader = chosen, source.reader is not None
        self._searches = context.after_crash and callable(mapper)
        self._weights: dict[int, float] = {}
        """What a block's records stand for, by the number of its first."""
        self._pieces: dict[int, Piece] = {}
        self._shares, self._mapped = 0.0, 0
        self._bytes = sum(map(_size, context.plan.splits))

    def run(self, points: Iterable[SamplePoint]) -> None:
        context, functions, sample = self._context, self._functions, self._sample
        search, explainer, folder = self._search, functions.explainer, context.attempt_folder
        shared = search.shared
        with (
            OrderedCalls(
                self._mapper, self._policy, sample.capture, explainer, folder, search.crashes
            ) as ordered,
            ExitStack() as opened,
        ):
            context.progress.position = lambda: (shared.steps + ordered.steps + counting.calls, 0.0)
            replay = Replay(sample, functions, ordered.outcome_of_half, skips=True)
            outcomes, points = ordered.outcomes, list(points)
            drawn = self._scattered(points)
            if points and functions.is_stateless(self._chosen):
                has_small_batches = 0 < (self._rows or 0) <= LARGEST_SAMPLED_BATCH
                if has_small_batches and self._bytes <= sample.affordable:
                    drawn = self._whole_batches(points[0].input)
                divided = self._stateless(points[0].input).divided_calls(ordered)
                outcomes = opened.enter_context(divided).outcomes
            for call, outcome in outcomes(calls_of(self._blocks(drawn))):
                sample.weight = self._weights[call.block.first]
                replay.add(call, outcome)
        sample.weight = self._shares / max(self._mapped, 1)
        take = add_output if self._rows else add_pairs
        functions.close("mapper", lambda pairs: take(sample, pairs))
        functions.close_the_rest()

    def _stateless(self, source: int) -> StatelessFunction:
        """What is drawn follows from all of the input, and from the number of partitions."""
        context, plan = self._context, self._context.plan
        assert self._chosen is not None
        identity = source, plan.partitions, [split_identity(context, each) for each in plan.splits]
        return StatelessFunction(
            context,
            self._functions,
            self._chosen,
            "mapper",
            "sample",
            identity,
            self._has_reader,
            sampling=(source, lambda call: self._pieces[call.block.first]),
        )

    def _blocks(self, drawn: Iterable[_Drawn]) -> Iterator[CallBlock]:
        for blocks, piece, share in drawn:
            records = sum(block.size for block in blocks)
            self._shares += share
            for block in filter(operator.attrgetter("size"), blocks):
                block.first = self._mapped
                self._weights[block.first], self._pieces[block.first] = share / records, piece
                self._mapped += block.size
                if self._searches:
                    self._search.search(block)
                yield block

    def _whole_batches(self, source: int) -> Iterator[_Drawn]:
        """The map tasks can reuse only the calls that they would make themselves."""
        plan = self._context.plan
        for split in plan.splits:
            if split.input == source and _size(split):
                share = _size(split) / self._bytes
                count = math.ceil(FEWEST_PER_PARTITION * plan.partitions * share)
                batches = self._reader.draw_batches(split, count, self._sample.chance)
                yield batches, split.pieces[0], share

    def _scattered(self, points: Iterable[SamplePoint]) -> Iterator[_Drawn]:
        plan, sample = self._context.plan, self._sample
        for point in points:
            path = task.input_path = plan.files[point.piece.file].name
            draw = self._reader.draw(point, math.ceil(sample.records * point.share), sample.chance)
            if drawn := draw.some(plan.partitions * point.share):
                yield self._as_blocks(path, drawn, draw.places), point.piece, point.share

    def _as_blocks(
        self, path: str, drawn: list[Any], places: list[tuple[str, int]]
    ) -> list[CallBlock]:
        if self._rows:
            return [
                BatchRows(path, batch, _in_sample, None) for batch in _batches(drawn, self._rows)
            ]
        keys, values = zip(*drawn, strict=True)
        block = RecordBlock(path, keys, values, [place for _, place in places], places[0][0])
        return [Records(block, None, saves=True)]


def _size(split: Split) -> int:
    return sum(piece.end - piece.start for piece in split.pieces)


def _in_sample(index: int) -> str:
    return f"sampled record {index}"


def _batches(rows: list[Any], size: int) -> Iterator[Any]:
    import pyarrow as pa

    for _, run in itertools.groupby(rows, lambda row: row.schema):
        alike = list(run)
        for start in range(0, len(alike), size):
            yield pa.concat_batches(alike[start : start + size])
