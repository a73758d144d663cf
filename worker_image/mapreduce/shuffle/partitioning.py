"""Which reduce task gets a group."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import groupby
from numbers import Integral
from typing import Any

from mapreduce.errors import JobError
from mapreduce.shuffle.sort_keys import KeyOrder
from mapreduce.values import describe


def hash_partition(group_key: bytes, partitions: int) -> int:
    # CRC-32 is linear, so similar keys share low bits. The multiplication spreads them.
    return (zlib.crc32(group_key) * 0x9E3779B1 & 0xFFFFFFFF) * partitions >> 32


def checked_partitioner(
    partitioner: Callable[[Any, int], Any], partitions: int
) -> Callable[[Any], int]:
    def partition_of(key: Any) -> int:
        partition = partitioner(key, partitions)
        if isinstance(partition, (int, Integral)) and 0 <= int(partition) < partitions:
            return int(partition)
        raise JobError(
            f"the partitioner must return an int from 0 to {partitions - 1}, "
            f"but returned {describe(partition)} for the key {describe(key)}"
        )

    return partition_of


def range_boundaries(sample_keys: Iterable[Any], order: KeyOrder, partitions: int) -> list[bytes]:
    counts = Counter[bytes]()
    for _, same in groupby(sample_keys, id):  # A key is repeated to give it weight.
        copies = [*same]
        counts[order.group_key(copies[0])] += len(copies)
    return boundaries_of_groups(counts, partitions)


def boundaries_of_groups(counts: Counter[bytes], partitions: int) -> list[bytes]:
    """The first group key of each partition but the first; fewer if the sample has few groups.

    A group cannot be divided, so a hot one gets a partition to itself, and the other groups share
    the partitions that remain.
    """
    hot = _hot_groups(counts, partitions)
    hot_left = len(hot)
    cool_left = sum(count for group, count in counts.items() if group not in hot)
    boundaries: list[bytes] = []
    filled, after_hot = 0, False
    for group, count in sorted(counts.items()):
        unopened = partitions - 1 - len(boundaries)
        share = (filled + cool_left) / max(unopened + 1 - hot_left, 1)
        if group in hot:
            # A few cool keys join their hot neighbour when partitions are short.
            cut = after_hot or (
                filled > 0
                and (unopened - hot_left >= cool_left or filled >= share / 2)
                and unopened >= hot_left + (cool_left > 0)
            )
        elif after_hot:
            cut = unopened > hot_left
        else:
            cut = filled > 0 and unopened > hot_left and filled + count / 2 > share
        if cut and unopened:
            boundaries.append(group)
            filled, after_hot = 0, False
        if group in hot:
            hot_left -= 1
            after_hot = True
        else:
            filled += count
            cool_left -= count
    return boundaries


def _hot_groups(counts: Counter[bytes], partitions: int) -> set[bytes]:
    """Those that exceed an even share of what the hotter ones leave."""
    hot: set[bytes] = set()
    remaining = counts.total()
    for group, count in counts.most_common(partitions - 1):
        if count * (partitions - len(hot)) <= remaining:
            break
        hot.add(group)
        remaining -= count
    return hot
