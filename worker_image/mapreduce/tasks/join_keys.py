"""The types of a map task's keys, from which the master notices a join that cannot match."""

from itertools import islice
from pathlib import Path

from mapreduce.protocol.intermediates import MapOutput
from mapreduce.shuffle import KeyOrder, MergedInput
from mapreduce.shuffle.keys import encode_item, type_name

_SAMPLED_KEYS = 64
_NAMED_ITEMS = 8


def _type_of(item: object) -> str:
    return type_name(encode_item(item)[0])


def join_key_types(found: set[str], output: MapOutput, order: KeyOrder) -> list[str]:
    """None is left out: missing values on both sides do not show that the others can meet."""
    kinds = found - {_type_of(None)}
    if _type_of(()) in kinds:
        kinds = kinds - {_type_of(())} | _tuple_types(output, order)
    return sorted(kinds)


def _tuple_types(output: MapOutput, order: KeyOrder) -> set[str]:
    """The shuffle notes only that a key is a tuple, so read some back to see their items."""
    segments = map(output.segment, range(len(output.checksums) // 8))
    segment = next(segment for segment in segments if segment.length)
    groups = MergedInput([segment], order, Path(output.path).parent).groups()
    return {
        f"a tuple of {' and '.join(map(_type_of, key[:_NAMED_ITEMS])) or 'nothing'}"
        for key, _ in islice(groups, _SAMPLED_KEYS)
        if type(key) is tuple and None not in key
    }
