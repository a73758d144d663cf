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
from mapreduce.shuffle.keys import KeyOrder, decode_plain
from mapreduce.shuffle.limits import Limits
from mapreduce.shuffle.loops import line_hash
from mapreduce.shuffle.map_output import MapOutputWriter, Partitioner
from mapreduce.shuffle.partitioning import checked_partitioner, hash_partition
from mapreduce.shuffle.portable.lines import line_partition
from mapreduce.shuffle.runs import SortedRun, merging
from mapreduce.shuffle.value_codec import decode_value, read_varint

PartitionOf = Callable[[bytes, bytes], int]
"""Takes a group's key and its stored key."""


def repartitioned(
    output: MapOutput,
    order: KeyOrder,
    partitions: int,
    partitioner: Partitioner,
    tick: Callable[[], None],
) -> MapOutput:
    """The new file takes the place of the old one, in the same folder."""
    folder, limits = Path(output.path).parent, Limits.from_environment()
    segments = map(output.segment, range(len(output.checksums) // 8))
    runs = [SortedRun(each.path, each.offset, each.length) for each in segments if each.length]
    writer = MapOutputWriter(folder, order, partitions, tick=tick)
    with (folder / "one-run").open("w+b") as file:
        with merging(runs, folder, limits, tick) as merge:
            merge.copy_to(file.write)  # type: ignore[arg-type]
        os.unlink(output.path)
        file.seek(0)
        for shares in _shares(file, _chooser(partitioner, partitions), limits.spill_bytes // 8):
            writer.add_runs(shares)
    os.unlink(file.name)
    return replace(writer.finish(), skipped=output.skipped, columns=output.columns)


def _chooser(partitioner: Partitioner, partitions: int) -> PartitionOf:
    if partitioner is None:
        return lambda group, _: hash_partition(group, partitions)
    if isinstance(partitioner, list):
        return lambda group, _: bisect.bisect_right(partitioner, group)
    if isinstance(partitioner, str):
        return lambda group, _: line_partition(line_hash(decode_plain(group), 1), partitions)
    chosen = checked_partitioner(partitioner, partitions)
    return lambda group, stored: chosen(decode_value(stored) if stored else decode_plain(group))


def _shares(run: BinaryIO, partition_of: PartitionOf, room: int) -> Iterator[dict[int, bytearray]]:
    """The run's entries by partition, about `room` bytes at a time."""
    read, held, last_group = run.read, 0, None
    shares: dict[int, bytearray] = defaultdict(bytearray)
    while head := read(4):
        key_length, tail_length, stored_length, values_length = head
        if not head.isascii():
            start = run.seek(-4, os.SEEK_CUR)
            key_length, tail_length, stored_length, values_length = (
                read_varint(read) for _ in range(4)
            )
            head = os.pread(run.fileno(), run.tell() - start, start)
        entry = read(key_length + stored_length + values_length)
        if (group := entry[: key_length - tail_length]) != last_group:
            stored = entry[key_length : key_length + stored_length]
            partition, last_group = partition_of(group, stored), group
        shares[partition] += head + entry
        if (held := held + len(entry)) >= room:
            yield shares
            shares, held = defaultdict(bytearray), 0
    yield shares
