"""The heaviest groups of a merge."""

from typing import Any

from mapreduce.protocol.measures import MAX_HEAVY_KEYS, RECORD_BYTES

HeavyGroup = tuple[Any, int, int]
"""Its key, the values that were read, and its bytes."""


def _weight(group: HeavyGroup) -> int:
    return group[1] * RECORD_BYTES + group[2]


def add_if_heavy(heaviest: list[HeavyGroup], group: HeavyGroup) -> None:
    if len(heaviest) < MAX_HEAVY_KEYS or _weight(group) > _weight(heaviest[-1]):
        heaviest[:] = sorted([*heaviest, group], key=_weight, reverse=True)[:MAX_HEAVY_KEYS]
