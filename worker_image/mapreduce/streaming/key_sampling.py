"""The range partitioner's boundaries for a streaming step. A command maps one sample in all."""

import math
import random
from collections.abc import Iterable, Iterator
from typing import Any

from mapreduce.formats.read.as_lines import pairs_as_lines, records_as_lines
from mapreduce.formats.read.input_formats import FileFormats
from mapreduce.planning.sample_points import SamplePoint, SampleReader
from mapreduce.protocol.plan import Split
from mapreduce.shuffle import KeyOrder
from mapreduce.shuffle.portable.lines import line_pairs
from mapreduce.spec import Input
from mapreduce.spec.streaming import Streaming
from mapreduce.streaming.map_commands import commands_of
from mapreduce.streaming.shuffle_keys import keying
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions


def printed_for_sample(
    context: TaskContext,
    functions: Functions,
    points: list[SamplePoint],
    records: int,
    chance: random.Random,
) -> Iterator[bytes]:
    """What one input's mapper prints for its share of `records` records."""
    plan = context.stage_plan
    assert plan is not None
    source = Input.model_validate(plan.inputs[points[0].input])
    reader, formats = (
        SampleReader(context, functions.reader(source.reader), None),
        FileFormats(source),
    )

    def drawn() -> Iterator[bytes]:
        for point in points:
            if pairs := reader.draw(point, math.ceil(records * point.share), chance).records:
                format = formats.of(plan.files[point.piece.file].path)
                keys, values = map(list, zip(*pairs, strict=True))
                yield records_as_lines(format.name, keys, values)

    commands = commands_of(context, functions, Split(points[0].input, [points[0].piece]))
    # A sample may well hold nothing for grep. The map tasks report a real failure.
    commands.settings = commands.settings.model_copy(update={"ignore_exit_status": True})
    return commands.run("mapper", functions.step.mapper_command(source) or "", drawn())


def held_keys(
    functions: Functions, printed: Iterable[bytes], yielded: list[Any]
) -> tuple[list[Any], KeyOrder]:
    """The keys that commands printed and functions yielded, as the shuffle would hold them."""
    cut, keys = (functions.step.streaming or Streaming()).map_output, keying(functions.step, [])
    return [
        keys.held_key(key)
        for data in [*printed, pairs_as_lines(yielded, [None] * len(yielded))]
        for key, _ in line_pairs(data, cut.separator.encode(), cut.key_fields)
    ], keys.order
