"""Maps sampled records with a Python mapper. One that fails is left to its map task."""

import itertools
import math
import operator
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mapreduce import counting, task
from mapreduce.runner.bad_records.crash_search import CrashSearch
from mapreduce.runner.bad_records.skipping import Guard, HoldingGuard
from mapreduce.runner.map_calls import add_output, identity
from mapreduce.runner.sample_reader import SamplePoint, SampleReader
from mapreduce.runner.sinks import PlainSink, add_pairs
from mapreduce.runner.yielded_batches import batch_columns
from mapreduce.spec import Input
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions

_FEWEST_PER_PARTITION = 64
_KEYS_PER_BLOCK = 1024


class KeySample(PlainSink):
    """A sink that keeps a bounded sample of keys, each weighted by the input it stands for."""

    pairs = 0

    def __init__(self, records: int, chance: random.Random) -> None:
        self.weight = 1.0
        self.records, self.chance = records, chance
        self._size = 2 * records
        self._keys: list[Any] = []
        self._weights: list[float] = []

    def capture(self, value: Any) -> None:
        """Only keys matter here."""

    def add_batch(self, batch: Any) -> None:
        from mapreduce.arrow.to_python import to_python

        self.take(to_python(batch_columns(batch)[0]), ())

    def take(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        if kept := self.chance.sample(keys, min(len(keys), _KEYS_PER_BLOCK)):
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
        searches = (
            [CrashSearch()] if context.spec.faults.max_skipped_records and callable(mapper) else []
        )
        crashes = searches[0].crashes if searches else {}
        real = HoldingGuard(crashes, functions.explainer, context.attempt_folder, sample)
        self._guards: list[Guard] = [*searches, real]

    def run(self, points: Iterable[SamplePoint]) -> None:
        plan = self._context.plan
        self._context.progress.position = self._position
        records, chance = self._sample.records, self._sample.chance
        shares, mapped = 0.0, 0
        for point in points:
            task.input_path = plan.files[point.piece.file].name
            draw = self._reader.draw(point, math.ceil(records * point.share), chance)
            # The mapper may be slow, and a small input must not be mapped twice over.
            fewest = math.ceil(_FEWEST_PER_PARTITION * plan.partitions * point.share)
            if drawn := draw.records[: max(fewest, draw.seen // 4)]:
                self._sample.weight = point.share / len(drawn)
                self._map(drawn)
                shares, mapped = shares + point.share, mapped + len(drawn)
        self._sample.weight = shares / max(mapped, 1)
        take = add_output if self._rows else add_pairs
        self._functions.close("mapper", lambda pairs: take(self._sample, pairs))
        self._functions.close_the_rest()

    def _position(self) -> tuple[int, float]:
        return sum(guard.steps for guard in self._guards) + counting.calls, 0.0

    def _map(self, drawn: list[Any]) -> None:
        batches = list(_batches(drawn, self._rows)) if self._rows else []
        for guard in self._guards:
            for batch in batches:
                guard.call_batch(self._mapper, batch, _ignore)
            if not self._rows:
                indexes = iter(range(len(drawn)))
                guard.call_each(self._mapper, lambda index, _: drawn[index], indexes, _ignore)


def _batches(rows: list[Any], size: int) -> Iterator[Any]:
    import pyarrow as pa

    for _, run in itertools.groupby(rows, lambda row: row.schema):
        alike = list(run)
        for start in range(0, len(alike), size):
            yield pa.concat_batches(alike[start : start + size])


def _ignore(index: int, fault: object) -> None:
    pass
