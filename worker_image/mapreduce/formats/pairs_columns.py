"""Lists of Python values as MessagePack, with every type kept. Part of the stored `pairs` format.

MessagePack alone would turn tuples into lists. So a list of values becomes a *column*,
`[kind, ...]`, in which containers are flattened into further columns. That also keeps the work per
value inside C.
"""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import chain, islice, repeat
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from mapreduce.errors import JobError
from mapreduce.nanoseconds import (
    in_microseconds,
    nanoseconds_of,
    total_nanoseconds,
    with_nanoseconds,
)
from mapreduce.values import capture, numpy_type

PackedColumn = list[Any]

_PLAIN = {type(None), bool, int, float, str, bytes}
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
_KINDS: dict[type, str] = {
    **dict.fromkeys(_PLAIN, "plain"),
    **{container: kind for kind, container in _CONTAINERS.items()},
    dict: "dict",
    dt.datetime: "datetime",
    dt.date: "date",
    dt.time: "time",
    dt.timedelta: "timedelta",
    UUID: "uuid",
    Decimal: "decimal",
}
_MICROSECOND = dt.timedelta(microseconds=1)


def to_column(values: Sequence[Any]) -> PackedColumn:
    types = set(map(type, values))
    if types <= _PLAIN:
        try:
            return ["plain", msgspec.Raw(msgspec.msgpack.encode(values))]
        except (OverflowError, UnicodeEncodeError):
            return _mixed(values, list(map(_scalar_kind, values)))
    kinds = {each: _kind_of(each) for each in types}
    if len(set(kinds.values())) > 1:
        return _mixed(values, list(map(kinds.__getitem__, map(type, values))))
    return _column_of(kinds.popitem()[1], values)


def from_column(column: PackedColumn) -> list[Any]:
    kind, *terms = column
    if kind == "plain":
        return list(terms[0])
    if kind == "mixed":
        choices, columns = terms
        sources = [iter(from_column(each)) for each in columns]
        return list(map(next, map(sources.__getitem__, choices)))
    if kind == "dict":
        lengths, keys, values = terms
        items = zip(from_column(keys), from_column(values), strict=True)
        return list(map(dict, _cut_into(items, lengths)))
    if kind in _CONTAINERS:
        return list(map(_CONTAINERS[kind], _cut_into(iter(from_column(terms[1])), terms[0])))
    return list(map(_CONVERSIONS[kind][1], from_column(terms[0])))


def _kind_of(value_type: type) -> str:
    if issubclass(value_type, numpy_type("generic")):
        return "numpy"
    if issubclass(value_type, numpy_type("ndarray")):
        return "array"
    for base in value_type.__mro__:
        if base in _KINDS:
            return "subclass" if base in _PLAIN and base is not value_type else _KINDS[base]
    raise JobError(f"a value of type {value_type.__name__} cannot be stored as pairs")


def _scalar_kind(value: Any) -> str:
    if type(value) is int and not -(2**63) <= value < 2**64:
        return "bigint"
    return "surrogates" if type(value) is str and not value.isascii() else "plain"


def _mixed(values: Sequence[Any], kinds: list[str]) -> PackedColumn:
    by_kind: dict[str, list[Any]] = {kind: [] for kind in kinds}
    for kind, value in zip(kinds, values, strict=True):
        by_kind[kind].append(value)
    numbers = {kind: number for number, kind in enumerate(by_kind)}
    columns = [_column_of(kind, alike) for kind, alike in by_kind.items()]
    return ["mixed", bytes(map(numbers.__getitem__, kinds)), columns]


def _column_of(kind: str, values: Sequence[Any]) -> PackedColumn:
    if kind == "plain":
        return to_column(values)
    if kind == "subclass":
        return to_column(list(map(capture, values)))
    if kind in _CONVERSIONS:
        return [kind, to_column(list(map(_CONVERSIONS[kind][0], values)))]
    if kind in ("set", "frozenset"):  # Their own order may differ from process to process.
        values = [sorted(each, key=repr) for each in values]
    column = [kind, list(map(len, values)), to_column(list(chain.from_iterable(values)))]
    if kind == "dict":
        column.append(to_column(list(chain.from_iterable(each.values() for each in values))))
    return column


def _cut_into(items: Iterator[Any], lengths: list[int]) -> Iterator[Any]:
    if lengths and lengths[0] and lengths.count(lengths[0]) == len(lengths):
        return zip(*[items] * lengths[0], strict=True)
    return map(islice, repeat(items), lengths)


def _from_time(value: Any) -> tuple[Any, ...]:
    """A datetime or a time of day. Nanoseconds are stored only if it has any."""
    if type(value) is not dt.datetime and type(value) is not dt.time:
        stored, rest = _from_time(in_microseconds(value)), nanoseconds_of(value)
        return (*stored, rest) if rest else stored
    offset = value.utcoffset()
    zone = getattr(value.tzinfo, "key", None) or (
        None if offset is None else offset // _MICROSECOND
    )
    return value.replace(tzinfo=None).isoformat(), zone, value.fold


def _to_time(kind: Any, stored: tuple[Any, ...]) -> Any:
    text, zone, fold = stored[:3]
    if zone is not None:
        zone = ZoneInfo(zone) if isinstance(zone, str) else dt.timezone(zone * _MICROSECOND)
    value = kind.fromisoformat(text).replace(tzinfo=zone, fold=fold)
    return with_nanoseconds(value, stored[3]) if len(stored) > 3 else value


def _to_timedelta(nanoseconds: int) -> Any:
    return with_nanoseconds(nanoseconds // 1000 * _MICROSECOND, nanoseconds % 1000)


def _from_array(value: Any) -> tuple[Any, ...]:
    import numpy as np

    array = np.asarray(value)
    if array.dtype == object:
        return None, array.shape, list(array.flat)
    if array.dtype.hasobject:
        raise JobError(f"a numpy array of dtype {array.dtype} cannot be stored as pairs")
    return np.lib.format.dtype_to_descr(array.dtype), array.shape, array.tobytes()


def _to_array(stored: tuple[Any, ...]) -> Any:
    import numpy as np

    description, shape, data = stored
    if description is None:
        return np.fromiter(data, object, len(data)).reshape(shape)
    # frombuffer, unlike ndarray(), refuses a dtype that would take the bytes for pointers.
    return np.frombuffer(data, np.lib.format.descr_to_dtype(description)).reshape(shape).copy()


_CONVERSIONS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bigint": (hex, lambda text: int(text, 16)),
    "surrogates": (
        lambda text: text.encode("utf-8", "surrogatepass"),
        lambda data: data.decode("utf-8", "surrogatepass"),
    ),
    "date": (dt.date.toordinal, dt.date.fromordinal),
    "datetime": (_from_time, partial(_to_time, dt.datetime)),
    "time": (_from_time, partial(_to_time, dt.time)),
    "timedelta": (total_nanoseconds, _to_timedelta),
    "uuid": (lambda value: value.bytes, lambda data: UUID(bytes=data)),
    "decimal": (str, Decimal),
    "array": (_from_array, _to_array),
    "numpy": (_from_array, lambda stored: _to_array(stored)[()]),
}
