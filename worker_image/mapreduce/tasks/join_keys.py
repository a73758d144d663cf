"""The types of a map task's keys, from which the master notices a join that cannot match."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from types import NoneType

from mapreduce.protocol.intermediates import MapOutput
from mapreduce.shuffle import KeyOrder, MergedInput
from mapreduce.shuffle.sort_keys import encode_item, type_name

_NAMED_ITEMS = 8


def _type_of(item: object) -> str:
    return type_name(encode_item(item)[0])


def join_key_types(
    found: set[str], output: MapOutput, order: KeyOrder, tick: Callable[[], None]
) -> list[str]:
    """None is left out: missing values on both sides do not show that the others can meet."""
    kinds = found - {_type_of(None)}
    if _type_of(()) in kinds:
        kinds = kinds - {_type_of(())} | _tuple_types(output, order, tick)
    return sorted(kinds)


def _tuple_types(output: MapOutput, order: KeyOrder, tick: Callable[[], None]) -> set[str]:
    """The shuffle notes only that a key is a tuple, so read the keys back to see their items.

    All of them: a sample could miss the only ones that meet, and so fail a join that is right.
    """
    names: set[str] = set()
    seen: set[tuple[type, ...]] = set()
    folder = Path(output.path).parent
    segments = map(output.segment, range(output.partitions))
    for segment in (segment for segment in segments if segment.length):
        for key, _ in MergedInput([segment], order, folder, tick).groups():
            if type(key) is tuple and (types := tuple(map(type, key))) not in seen:
                if NoneType not in types:
                    items = " and ".join(map(_type_of, key[:_NAMED_ITEMS]))
                    names.add(f"a tuple of {items or 'nothing'}")
                # Datetimes with and without a time zone share a class, but never meet.
                if datetime not in types:
                    seen.add(types)
    return names
