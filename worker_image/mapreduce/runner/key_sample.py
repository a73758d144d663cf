"""Maps sampled records with a stateless mapper. One that fails is left to its map task."""

import itertools
import math
import operator
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mapreduce import counting, task
from mapreduce.formats.read.piece import RecordBlock
from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce.runner.calls.call import CallBlock, calls_of
from mapreduce.runner.calls.call_policy import CallPolicy
from mapreduce.runner.calls.replay import Replay
from mapreduce.runner.map_blocks import Records
from mapreduce.runner.map_calls import identity
from mapreduce.runner.sample_reader import SamplePoint, SampleReader
from mapreduce.runner.sinks import PlainSink
from mapreduce.runner.slices.sampled_calls import SampledCalls
from mapreduce.runner.slices.task_function import TaskFunction, split_identity
from mapreduce.shuffle import KeyOrder
from mapreduce.spec import Input
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions, user_code

_KEYS_PER_BLOCK = 1024


class KeySample(PlainSink):
    """A sink that keeps a bounded sample of keys, each weighted by the input it stands for.

    It captures values too, since a map task may replay the call.
    """

    pairs = 0

    def __init__(self, records: int, chance: random.Random) -> None:
        self.weight = 1.0
        self.share_mapped = 0.0
        self.records, self.chance = records, chance
        # Not `chance`, since records are drawn while earlier ones are still being mapped.
        self._thinning = random.Random(chance.random())
        self._size = 2 * records
        self._keys: list[Any] = []
        self._weights: list[float] = []

    def add_batch(self, batch: Any) -> None:
        raise AssertionError("a stage with a batch mapper maps first")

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
        self._reader = SampleReader(context)
        self._context, self._functions, self._sample = context, functions, sample
        self._policy = CallPolicy.of(chosen, is_async=functions.is_async(chosen), skips=True)
        self._chosen = chosen
        self._searches = context.crash_searches and callable(mapper)
        self._weights: dict[int, float] = {}
        """What a block's records stand for, by the number of its first."""
        self._sampled: SampledCalls | None = None

    def run(self, points: Iterable[SamplePoint]) -> None:
        functions, sample, points = self._functions, self._sample, [*points]
        function = self._task_function(points[0].input)
        crashes, name = None, f"sample-{points[0].input}"
        if self._searches:
            crashes = function.find_crashes(self._mapper, self._policy, self._blocks(points), name)
        sampled = self._sampled = function.sampled_calls(points[0].input)
        with function.ordered_calls(self._mapper, self._policy, sample.capture, crashes) as ordered:
            own, progress = ordered.own, self._context.progress
            progress.how_far = lambda: (own.advances + counting.increments, sample.share_mapped)
            replay = Replay(sample, functions, own.outcome_of_half, skips=True)
            for call, outcome in ordered.outcomes(calls_of(self._blocks(points))):
                sample.weight = self._weights[call.block.first]
                sample.share_mapped += sample.weight
                if sampled:
                    sampled.add(call, outcome)
                replay.add(call, outcome)
        if sampled:
            sampled.write()
        functions.close_the_rest()

    def _task_function(self, index: int) -> TaskFunction:
        """What is drawn follows from all of the input, and from the number of partitions."""
        context, plan = self._context, self._context.plan
        identity = index, plan.partitions, [split_identity(context, each) for each in plan.splits]
        return TaskFunction(context, self._functions, self._chosen, "mapper", "sample", identity)

    def _blocks(self, points: Iterable[SamplePoint]) -> Iterator[CallBlock]:
        plan, sample, mapped = self._context.plan, self._sample, 0
        for point in points:
            draw = self._reader.draw(point, math.ceil(sample.records * point.share), sample.chance)
            drawn = draw.some(plan.partitions * point.share)
            # The members of an archive each have their own path.
            by_path = defaultdict[tuple[str, str], list[Any]](list)
            for record, (where, position) in zip(drawn, draw.positions, strict=False):
                by_path[where].append((*record, position))
            for (path, unit), records in by_path.items():
                task.input_path, (keys, values, positions) = path, zip(*records, strict=True)
                block = Records(RecordBlock(path, keys, values, positions, unit), None, saves=True)
                block.first, self._weights[mapped] = mapped, point.share / len(drawn)
                mapped += block.size
                if self._sampled:
                    self._sampled.drawn(block, point.piece)
                yield block


def sample_keys(
    context: TaskContext, points: Iterable[SamplePoint], sample: KeySample
) -> tuple[list[Any], KeyOrder]:
    """The keys that the records at these points give."""
    plan = context.plan
    with user_code(context, plan, AttemptId(plan.stage, TaskKind.PLAN_STAGE, 0, 0)) as functions:
        for number, of_input in itertools.groupby(points, lambda point: point.input):
            source = Input.model_validate(plan.inputs[number])
            InputSampler(context, functions, source, sample).run(of_input)
    return sample.keys(), KeyOrder(functions.step.group_by, functions.step.order)
