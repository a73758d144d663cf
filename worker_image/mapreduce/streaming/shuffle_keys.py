"""How a streaming step's lines are held in the shuffle."""

from collections.abc import Iterator
from typing import Any, cast

from mapreduce.shuffle import KeyOrder, MapOutputWriter, MergedInput
from mapreduce.shuffle.loops import line_hash
from mapreduce.shuffle.map_output import Partitioning
from mapreduce.shuffle.portable.lines import LINE_HASH_PARTITIONER, line_pairs, line_partition
from mapreduce.spec import Step
from mapreduce.spec.streaming import LineCut, Streaming, parse_key_fields
from mapreduce.streaming.key_fields import FieldOrder, FieldPartitioner
from mapreduce.usercode.calling import Functions


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


class ByteKeys:
    """Keys in the order of their bytes. Only the shuffle's compiled loops touch each line."""

    order = KeyOrder()

    def __init__(self, partitioner: Partitioning) -> None:
        self.partitioner = partitioner

    def add(self, writer: MapOutputWriter, data: bytes, cut: LineCut) -> None:
        writer.add_lines(data, cut.separator.encode(), cut.key_fields)

    def lines(self, merged: MergedInput, joint: bytes) -> Iterator[bytes]:
        return merged.lines(joint)

    def held_key(self, key: bytes) -> Any:
        return key

    def key(self, held_key: Any) -> bytes:
        return cast(bytes, held_key)


class FieldKeys(ByteKeys):
    """Keys in the order of `sortBy`, held as their fields and then themselves, to break ties."""

    def __init__(self, fields: FieldOrder, partitioner: Partitioning) -> None:
        super().__init__(partitioner)
        if not isinstance(partitioner, list):
            chosen = partitioner if callable(partitioner) else _by_whole_key
            self.partitioner = lambda held_key, partitions: chosen(held_key[-1], partitions)
        self.order = fields.order
        self._items = fields.items

    def add(self, writer: MapOutputWriter, data: bytes, cut: LineCut) -> None:
        pairs = list(line_pairs(data, cut.separator.encode(), cut.key_fields))
        held = {key: self.held_key(key) for key in dict(pairs)}
        writer.add_columns([held[key] for key, _ in pairs], [value for _, value in pairs])

    def lines(self, merged: MergedInput, joint: bytes) -> Iterator[bytes]:
        for keys, values in merged.reduce_blocks("identity"):
            pairs = zip(keys, values, strict=True)
            yield b"".join([b"%b%b%b\n" % (key[-1], joint, value) for key, value in pairs])

    def held_key(self, key: bytes) -> Any:
        return (*self._items(key), key)

    def key(self, held_key: Any) -> bytes:
        return cast(bytes, held_key[-1])


def _by_whole_key(key: bytes, partitions: int) -> int:
    return line_partition(line_hash(key, 1), partitions)


def keying(step: Step, partitioner: Partitioning = LINE_HASH_PARTITIONER) -> ByteKeys:
    settings = step.streaming or Streaming()
    if not parse_key_fields(settings.sort_by or ""):
        return ByteKeys(partitioner)
    fields = FieldOrder(settings.sort_by or "", settings.key_field_separator.encode())
    return FieldKeys(fields, partitioner)


def choose_partitioner(functions: Functions, boundaries: list[bytes]) -> Partitioning:
    step = functions.step
    if step.streaming and step.streaming.partition_by is not None:
        separator = step.streaming.key_field_separator.encode()
        return FieldPartitioner(step.streaming.partition_by, separator)
    if function := functions.partitioner():
        return lambda key, partitions: function(decoded(key), partitions)
    by_range = step.partitioner is not None and step.partitioner.builtin == "range"
    return boundaries if by_range else LINE_HASH_PARTITIONER
