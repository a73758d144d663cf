"""Keys that the shuffle can sort, from dicts, dataclasses and the like: each becomes a tuple."""

import dataclasses
import functools
import pickle
from enum import Enum
from typing import Any, cast

from mapreduce.errors import JobError
from mapreduce.pipeline.records import SCALARS, pack
from mapreduce.shuffle.sort_keys import encode_item
from mapreduce.values import check_key

_TAG = b"\0class"
"""Starts a tuple of a class, packed, and then the items that make its instance."""
_packed_class = functools.cache(pack)


def as_key(key: Any, keep_types: bool = False) -> Any:
    """Equal keys give equal results, in the same order. `keep_types` is for `from_key`."""
    kind: Any = type(key)
    if kind in SCALARS:
        return key
    if kind is tuple or (isinstance(key, tuple | list) and not keep_types):
        return tuple([as_key(item, keep_types) for item in key])
    if isinstance(key, tuple | list):
        items = key
    elif isinstance(key, dict | set | frozenset):
        members = key.items() if isinstance(key, dict) else key
        encoded = sorted((as_key(member, keep_types) for member in members), key=encode_item)
        return _TAG, _packed_class(dict if isinstance(key, dict) else frozenset), *encoded
    elif isinstance(key, Enum) and (keep_types or not isinstance(key, int | str)):
        items = [key.value]
    elif dataclasses.is_dataclass(key):
        fields = dataclasses.fields(key)
        if keep_types and (lost := [each.name for each in fields if not each.compare]):
            raise JobError(
                f"{kind.__name__}.{lost[0]} has compare=False, so it would be lost from a group's "
                "key, a min or a max: use only the fields that count"
            )
        items = [getattr(key, each.name) for each in fields if each.compare]
    else:
        return check_key(key)
    return _TAG, _packed_class(kind), *[as_key(item, keep_types) for item in items]


def from_key(key: Any) -> Any:
    if type(key) is not tuple:
        return key
    if not key or type(key[0]) is not bytes or key[0] != _TAG:
        return tuple(map(from_key, key))
    kind, items = pickle.loads(key[1]), list(map(from_key, key[2:]))
    if issubclass(kind, Enum) or hasattr(kind, "_fields"):
        return kind(*items)
    if not dataclasses.is_dataclass(kind):
        return kind(items)
    instance: object = object.__new__(cast(type, kind))
    compared = (each.name for each in dataclasses.fields(kind) if each.compare)
    for name, item in zip(compared, items, strict=True):
        object.__setattr__(instance, name, item)
    return instance
