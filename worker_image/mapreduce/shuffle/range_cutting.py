"""Map output that is all in its first partition: a sample of its keys, and its cut into ranges.

Such a file is one sorted section, so ranges are only offsets into it, and no byte has to move.
"""

import itertools
import mmap
import os
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter

import xxhash
from msgspec import Struct
from msgspec.structs import replace

from mapreduce.protocol.intermediates import MapOutput
from mapreduce.shuffle.loops import fragment_holding
from mapreduce.shuffle.portable.fragments import read_fragment


class SampledFragment(Struct, frozen=True, array_like=True):
    offset: int
    group: bytes
    weight: int
    """How many of the sample's points fall in it."""


def sample_fragments(
    output: MapOutput, points: int, phase: float, tick: Callable[[], None]
) -> list[SampledFragment]:
    """Those that hold evenly spaced bytes, of which the first is `phase` of a space in."""
    assert output.segment(0).length == output.size
    if not output.size:
        return []
    offsets, at = [], 0
    with _mapped(output) as data:
        for point in range(points):
            byte = (point * output.size + int(phase * output.size)) // points
            offsets.append(at := fragment_holding(data, at, byte))
            tick()
        return [
            SampledFragment(offset, read_fragment(data, offset)[0], len(list(same)))
            for offset, same in itertools.groupby(offsets)
        ]


def is_intact(output: MapOutput) -> bool:
    if os.path.getsize(output.path) != output.size:
        return False
    with _mapped(output) as data:
        return xxhash.xxh3_64_intdigest(data) == output.segment(0).checksum


def cut_into_ranges(
    output: MapOutput,
    sample: list[SampledFragment],
    boundaries: list[bytes],
    tick: Callable[[], None],
) -> MapOutput:
    if not (size := output.size):
        return output
    offsets, at = [0], 0
    with _mapped(output) as data, memoryview(data) as view:
        for boundary in boundaries:
            if before := bisect_left(sample, boundary, key=attrgetter("group")):
                at = max(at, sample[before - 1].offset)
            while at < size and (fragment := read_fragment(data, at))[0] < boundary:
                at = fragment[1]
            offsets.append(at)
            tick()
        offsets += [size] * (output.partitions - len(boundaries))
        sums = [xxhash.xxh3_64_intdigest(view[a:b]) for a, b in itertools.pairwise(offsets)]
    starts, checksums = (struct.pack(f"<{len(each)}Q", *each) for each in (offsets, sums))
    digest = xxhash.xxh3_64_intdigest(starts + checksums)
    return replace(output, offsets=starts, checksums=checksums, digest=digest)


@contextmanager
def _mapped(output: MapOutput) -> Iterator[mmap.mmap]:
    with (
        open(output.path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        yield data
