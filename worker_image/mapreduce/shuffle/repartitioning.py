"""A map task's finished output, cut for another R or other boundaries with no mapper or combiner.

Where a task spills, and so where it combines, does not depend on its partitions. So this gives the
bytes that the task would have written.
"""

import bisect
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from mapreduce.protocol.intermediates import MapOutput
from mapreduce.shuffle.limits import Limits
from mapreduce.shuffle.loops import line_hash
from mapreduce.shuffle.map_output import MapOutputWriter, Partitioning
from mapreduce.shuffle.partitioning import checked_partitioner, hash_partition
from mapreduce.shuffle.portable.lines import line_partition
from mapreduce.shuffle.sections import Section, merging
from mapreduce.shuffle.sort_keys import KeyOrder, decode_plain
from mapreduce.shuffle.value_codec import decode_value, read_varint

PartitionOf = Callable[[bytes, bytes], int]
"""Takes a group's key and its stored key."""


def repartitioned(
    output: MapOutput,
    order: KeyOrder,
    partitions: int,
    partitioner: Partitioning,
    tick: Callable[[], None],
) -> MapOutput:
    """The new file takes the place of the old one, in the same folder."""
    folder, limits = Path(output.path).parent, Limits.from_environment()
    segments = map(output.segment, range(len(output.checksums) // 8))
    sections = [Section(each.path, each.offset, each.length) for each in segments if each.length]
    writer = MapOutputWriter(folder, order, partitions, tick=tick)
    with (folder / "one-section").open("w+b") as file:
        with merging(sections, folder, limits, tick) as merge:
            merge.copy_to(file.write)  # type: ignore[arg-type]
        os.unlink(output.path)
        file.seek(0)
        for shares in _shares(file, _chooser(partitioner, partitions), limits.spill_bytes // 8):
            writer.add_sections(shares)
    os.unlink(file.name)
    return replace(writer.finish(), skipped=output.skipped, columns=output.columns)


def _chooser(partitioner: Partitioning, partitions: int) -> PartitionOf:
    if partitioner is None:
        return lambda group, _: hash_partition(group, partitions)
    if isinstance(partitioner, list):
        return lambda group, _: bisect.bisect_right(partitioner, group)
    if isinstance(partitioner, str):
        return lambda group, _: line_partition(line_hash(decode_plain(group), 1), partitions)
    chosen = checked_partitioner(partitioner, partitions)
    return lambda group, stored: chosen(decode_value(stored) if stored else decode_plain(group))


def _shares(
    section: BinaryIO, partition_of: PartitionOf, room: int
) -> Iterator[dict[int, bytearray]]:
    """The section's fragments by partition, about `room` bytes at a time."""
    read, held, last_group = section.read, 0, None
    shares: dict[int, bytearray] = defaultdict(bytearray)
    while head := read(4):
        key_length, tail_length, stored_length, values_length = head
        if not head.isascii():
            start = section.seek(-4, os.SEEK_CUR)
            key_length, tail_length, stored_length, values_length = (
                read_varint(read) for _ in range(4)
            )
            head = os.pread(section.fileno(), section.tell() - start, start)
        fragment = read(key_length + stored_length + values_length)
        if (group := fragment[: key_length - tail_length]) != last_group:
            stored = fragment[key_length : key_length + stored_length]
            partition, last_group = partition_of(group, stored), group
        shares[partition] += head + fragment
        if (held := held + len(fragment)) >= room:
            yield shares
            shares, held = defaultdict(bytearray), 0
    yield shares
