"""The range partitioner's boundaries, from what the mappers yield for a sample of the input.

Every random choice comes from one seeded generator, so the boundaries depend only on the manifest
and the input. A record on which the mapper fails is left out; its map task reports or skips it.
"""

import dataclasses
import itertools
import math
import operator
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mapreduce import counting, task
from mapreduce.planning.sample_points import SamplePoint, SampleReader, choose_points
from mapreduce.protocol.plan import StagePlan
from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce.runner.bad_records.crash_search import CrashSearch
from mapreduce.runner.bad_records.skipping import Guard, HoldingGuard
from mapreduce.runner.map_calls import add_output, identity
from mapreduce.runner.sinks import add_pairs
from mapreduce.runner.yielded_batches import batch_columns
from mapreduce.shuffle import KeyOrder, collect_blocks, range_boundaries
from mapreduce.spec import Input
from mapreduce.streaming.key_sampling import held_keys, printed_for_sample
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, UserFunction, user_code

_RECORDS_PER_PARTITION = 1024
_FEWEST_PER_PARTITION = 64
_MAX_RECORDS = 500_000
_KEYS_PER_BLOCK = 1024


class KeySample:
    """A sink that keeps a bounded sample of keys, each weighted by the input it stands for."""

    def __init__(self, size: int, chance: random.Random) -> None:
        self.weight = 1.0
        self.pairs = 0
        self._size = size
        self._chance = chance
        self._keys: list[Any] = []
        self._weights: list[float] = []

    def capture(self, value: Any) -> None:
        """Only keys matter here."""

    def map_block(self, mapper: UserFunction, keys: Iterator[Any], values: Iterator[Any]) -> None:
        for block in collect_blocks(mapper, keys, values):
            self.add_columns(*block)

    def add_batch(self, batch: Any) -> None:
        from mapreduce.arrow.to_python import to_python

        self.add_columns(to_python(batch_columns(batch)[0]), ())

    def add_columns(self, keys: Sequence[Any], values: Sequence[Any]) -> None:
        self.pairs += len(keys)
        if kept := self._chance.sample(keys, min(len(keys), _KEYS_PER_BLOCK)):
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


def sample_boundaries(context: TaskContext, plan: StagePlan) -> list[bytes]:
    context = dataclasses.replace(context, stage_plan=plan)
    chance = random.Random(0)
    records = min(_RECORDS_PER_PARTITION * plan.partitions, _MAX_RECORDS)
    sample = KeySample(2 * records, chance)
    with user_code(context, plan, AttemptId(plan.stage, TaskKind.PLAN_STAGE, 0, 0)) as functions:
        points = list(choose_points(context, chance))
        printed: list[bytes] = []
        for number, of_input in itertools.groupby(points, lambda point: point.input):
            source = Input.model_validate(plan.inputs[number])
            if functions.step.mapper_command(source):
                printed += printed_for_sample(context, functions, list(of_input), records, chance)
            else:
                _InputSampler(context, functions, source, sample).run(of_input, records, chance)
        keys, order = sample.keys(), KeyOrder(functions.step.group_by, functions.step.order)
        if functions.is_streaming:
            keys, order = held_keys(functions, printed, keys)
    return range_boundaries(keys, order, plan.partitions)


class _InputSampler:
    def __init__(
        self, context: TaskContext, functions: Functions, source: Input, sample: KeySample
    ) -> None:
        chosen = source.mapper or functions.step.mapper
        mapper = functions.choose("mapper", chosen)
        self._mapper = mapper if callable(mapper) else identity
        self._rows = chosen.batch_size if chosen else None
        self._reader = SampleReader(context, functions.reader(source.reader), self._rows)
        self._context, self._functions, self._sample = context, functions, sample
        scouts = (
            [CrashSearch()] if context.spec.faults.max_skipped_records and callable(mapper) else []
        )
        crashes = scouts[0].crashes if scouts else {}
        real = HoldingGuard(crashes, functions.explainer, context.attempt_folder, sample)
        self._guards: list[Guard] = [*scouts, real]

    def run(self, points: Iterable[SamplePoint], records: int, chance: random.Random) -> None:
        plan = self._context.stage_plan
        assert plan is not None
        self._context.progress.position = self._position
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
