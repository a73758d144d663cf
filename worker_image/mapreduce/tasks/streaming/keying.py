"""How a streaming step's lines are held in the shuffle."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from mapreduce.shuffle import KeyOrder, MapOutputWriter, MergedInput
from mapreduce.shuffle.kernel import line_hash
from mapreduce.shuffle.partitioning import checked_partitioner
from mapreduce.shuffle.portable.lines import LINE_HASH_PARTITIONER, line_pairs, line_partition
from mapreduce.spec import Step
from mapreduce.spec.streaming import LineCut, Streaming, parse_key_fields
from mapreduce.tasks.functions import Functions
from mapreduce.tasks.streaming.key_fields import FieldOrder, FieldPartitioner

Partition: TypeAlias = Callable[[Any, int], Any]
Partitioner: TypeAlias = str | list[bytes] | Partition


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


class ByteKeys:
    """Keys in the order of their bytes. Only the shuffle's compiled loops touch each line."""

    order = KeyOrder()

    def __init__(self, partitioner: Partitioner) -> None:
        self.partitioner = partitioner

    def add(self, writer: MapOutputWriter, data: bytes, cut: LineCut) -> None:
        writer.add_lines(data, cut.separator.encode(), cut.key_fields)

    def lines(self, merged: MergedInput, joint: bytes) -> Iterator[bytes]:
        return merged.lines(joint)

    def held_key(self, key: bytes) -> Any:
        return key

    def held_value(self, key: bytes, value: bytes) -> Any:
        return value

    def group(self, held_key: Any, held_values: Iterable[Any]) -> tuple[bytes, Iterable[bytes]]:
        return held_key, held_values


class FieldKeys(ByteKeys):
    """Keys in the order of `sortBy`. As in Hadoop, the first of equal keys stands for them all.

    Equal keys may belong to different partitions, so the held key ends with its partition.
    """

    def __init__(self, fields: FieldOrder, partitioner: Partitioner, partitions: int) -> None:
        self.order = fields.order
        self._items = fields.items
        self._partition: Callable[[bytes], int] = lambda key: 0
        if isinstance(partitioner, list):
            super().__init__(partitioner)
            return
        super().__init__(lambda held_key, _: held_key[-1])
        if partitions > 1:
            chosen = partitioner if callable(partitioner) else _by_whole_key
            self._partition = checked_partitioner(chosen, partitions)

    def add(self, writer: MapOutputWriter, data: bytes, cut: LineCut) -> None:
        pairs = list(line_pairs(data, cut.separator.encode(), cut.key_fields))
        held = {key: self.held_key(key) for key in {key for key, _ in pairs}}
        writer.add_columns([held[key] for key, _ in pairs], pairs)

    def lines(self, merged: MergedInput, joint: bytes) -> Iterator[bytes]:
        def under_first_key(_: Any, pairs: Iterable[Any]) -> Iterator[tuple[None, bytes]]:
            start = None
            for key, value in pairs:
                start = key + joint if start is None else start
                yield None, start + value

        for _, lines in merged.reduce_blocks(under_first_key):
            yield b"\n".join([*lines, b""])

    def held_key(self, key: bytes) -> Any:
        return (*self._items(key), self._partition(key))

    def held_value(self, key: bytes, value: bytes) -> Any:
        return key, value

    def group(self, held_key: Any, held_values: Iterable[Any]) -> tuple[bytes, Iterable[bytes]]:
        pairs = iter(held_values)
        key, first = next(pairs)
        return key, itertools.chain([first], (value for _, value in pairs))


def _by_whole_key(key: bytes, partitions: int) -> int:
    return line_partition(line_hash(key, 1), partitions)


def keying(
    step: Step, partitioner: Partitioner = LINE_HASH_PARTITIONER, count: int = 1
) -> ByteKeys:
    """Only a map task needs a partitioner and the count of partitions."""
    settings = step.streaming or Streaming()
    if not parse_key_fields(settings.sort_by or ""):
        return ByteKeys(partitioner)
    fields = FieldOrder(settings.sort_by or "", settings.key_field_separator.encode())
    return FieldKeys(fields, partitioner, count)


def choose_partitioner(functions: Functions, boundaries: list[bytes]) -> Partitioner:
    step = functions.step
    if step.streaming and step.streaming.partition_by is not None:
        separator = step.streaming.key_field_separator.encode()
        return FieldPartitioner(step.streaming.partition_by, separator)
    if function := functions.partitioner():
        return lambda key, partitions: function(decoded(key), partitions)
    by_range = step.partitioner is not None and step.partitioner.builtin == "range"
    return boundaries if by_range else LINE_HASH_PARTITIONER
