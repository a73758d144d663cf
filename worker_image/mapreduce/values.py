"""What user code may yield: pairs, keys and values."""

import reprlib
import sys
from collections.abc import AsyncIterable, Awaitable, Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import GeneratorType
from typing import Any
from uuid import UUID

from mapreduce.errors import JobError
from mapreduce.nanoseconds import (
    in_microseconds,
    nanoseconds_of,
    split_nanoseconds,
    with_nanoseconds,
)

MAX_DEPTH = 200

_SCALARS = frozenset(
    {type(None), bool, int, float, str, bytes, date, datetime, time, timedelta, Decimal, UUID}
)
_SCALAR_NAMES = (
    "None, bools, ints, floats, strings, bytes, dates, datetimes, times, timedeltas, decimals, "
    "UUIDs"
)
_RULES = {
    "key": f"{_SCALAR_NAMES}, or tuples of these",
    "value": f"{_SCALAR_NAMES}, tuples, lists, dicts, sets or numpy arrays",
}
_OBJECT_WEIGHT = 32


def numpy_type(name: str) -> Any:
    """For `isinstance`. A job that has not loaded numpy has none of its values."""
    return getattr(sys.modules.get("numpy"), name, ())


def is_array(value: Any) -> bool:
    return isinstance(value, numpy_type("ndarray"))


class SparseColumn(list[Any]):
    """Values that are None but in a few rows, so that only those need be looked at."""

    def __init__(self, length: int, by_row: dict[int, Any]) -> None:
        super().__init__((None,))
        self *= length
        self.by_row = by_row
        for row, value in by_row.items():
            self[row] = value


def as_pair(item: Any) -> tuple[Any, Any]:
    if isinstance(item, (tuple, list)) and len(item) == 2:
        return item[0], item[1]
    raise JobError(f"expected a (key, value) pair, but got {describe(item)}")


def iterate_result(result: Any) -> Iterator[Any]:
    """The items that one call of a mapper, combiner or reducer yielded or returned."""
    if type(result) is GeneratorType or type(result) is list:
        return iter(result)
    if result is None:
        return iter(())
    if isinstance(result, tuple) and result:
        # `return key, value` would pass for two pairs whenever both had two items.
        raise JobError(
            f"the function returned {describe(result)}, which may be one pair or several: "
            "write `yield key, value`, or return a list of pairs"
        )
    if isinstance(result, (str, bytes, Mapping)) or not isinstance(result, Iterable):
        if isinstance(result, (Awaitable, AsyncIterable)):
            raise JobError(
                f"a plain function returned {describe(result)}. Only a mapper or reducer that is "
                "itself `async def` is awaited, so a decorator's wrapper must be `async def` too"
            )
        raise JobError(
            f"expected (key, value) pairs or None, but the function returned {describe(result)}"
        )
    return iter(result)


def is_list_of_scalars(items: Any) -> bool:
    return type(items) is list and set(map(type, items)) <= _SCALARS


def check_key(key: Any, depth: int = 0) -> Any:
    """The key in built-in types alone: a list becomes a tuple, a numpy scalar its value."""
    if type(key) in _SCALARS:
        return key
    if isinstance(key, (tuple, list)):
        check_depth(depth)
        return tuple([check_key(item, depth + 1) for item in key])
    item = _builtin_scalar(key, "key")
    if not isinstance(item, datetime):
        return item
    # Sort keys have no room for them, and different keys must stay apart.
    if nanoseconds_of(item):
        raise JobError(
            f"unsupported key: {describe(key)} has nanoseconds. "
            "Round it to microseconds, or use an int"
        )
    return in_microseconds(item)


def capture(value: Any, depth: int = 0) -> Any:
    """A copy that later changes to `value` cannot reach, with subclasses as their base types."""
    if type(value) in _SCALARS:
        return value
    if not isinstance(value, (dict, list, tuple, set, frozenset)) and not is_array(value):
        return _builtin_scalar(value, "value")
    check_depth(depth)
    depth += 1
    if isinstance(value, dict):
        return {capture(name, depth): capture(item, depth) for name, item in value.items()}
    if not isinstance(value, (list, tuple, set, frozenset)):
        return _capture_array(value, depth)
    items = [capture(item, depth) for item in value]
    if isinstance(value, list):
        return items
    if isinstance(value, tuple):
        return tuple(items)
    return set(items) if isinstance(value, set) else frozenset(items)


def weigh(value: Any) -> int:
    """Roughly the bytes that a captured value holds, the same in every process."""
    if isinstance(value, (str, bytes)):
        return _OBJECT_WEIGHT + len(value)
    if isinstance(value, (tuple, list, set, frozenset)):
        return _OBJECT_WEIGHT + sum(map(weigh, value))
    if isinstance(value, dict):
        return _OBJECT_WEIGHT + sum(map(weigh, value)) + sum(map(weigh, value.values()))
    if isinstance(value, int):
        return _OBJECT_WEIGHT + (value.bit_length() // 8 if value.bit_length() > 64 else 0)
    if is_array(value):
        held: int = sum(map(weigh, value.flat)) if value.dtype == object else value.nbytes
        return _OBJECT_WEIGHT + held
    return _OBJECT_WEIGHT


def check_depth(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise JobError(f"a key or value contains itself, or is nested more than {MAX_DEPTH} deep")


def describe(value: Any) -> str:
    """A value's type and its start, for an error message."""
    kind = type(value)
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__name__}"
    try:
        return f"{name} {reprlib.repr(value)}"
    except ValueError:  # An int with more digits than Python will print.
        return name


def _builtin_scalar(value: Any, role: str) -> Any:
    if type(value).__name__ in ("NaTType", "NAType") and "pandas" in type(value).__module__:
        return None
    if isinstance(value, datetime):
        return value
    if isinstance(value, time | timedelta):
        return with_nanoseconds(*split_nanoseconds(value))
    if isinstance(value, (numpy_type("datetime64"), numpy_type("timedelta64"))):
        return _numpy_time(value, role)
    if isinstance(value, numpy_type("generic")) and value.dtype.kind in "biufSU":
        item = value.item()
        if type(item) in _SCALARS:
            return item
    # The base type's own method, because an enum or another subclass may override it.
    elif isinstance(value, str):
        return str.__str__(value)
    elif isinstance(value, int):
        return int.__int__(value)
    elif isinstance(value, float):
        return float.__float__(value)
    elif isinstance(value, bytes):
        return bytes(memoryview(value))
    elif isinstance(value, Decimal):
        return Decimal(value)
    elif isinstance(value, UUID):
        return UUID(int=value.int)
    elif isinstance(value, date):
        return date(value.year, value.month, value.day)
    raise JobError(f"unsupported {role}: {describe(value)}. {role.title()}s are {_RULES[role]}")


def _numpy_time(value: Any, role: str) -> Any:
    import numpy as np

    item = value.item()
    if not isinstance(item, int):  # What numpy gives for a unit or a year that Python lacks.
        return item
    if np.datetime_data(value.dtype) != ("ns", 1):
        raise JobError(
            f"unsupported {role}: {describe(value)} does not fit Python's types. "
            "Convert it to nanoseconds, or use an int"
        )
    span = timedelta(microseconds=item // 1000)
    whole = datetime(1970, 1, 1) + span if isinstance(value, np.datetime64) else span
    return with_nanoseconds(whole, item % 1000)


def _capture_array(array: Any, depth: int) -> Any:
    import numpy as np

    if type(array) not in (np.ndarray, np.memmap, np.recarray):
        raise JobError(f"unsupported value: {describe(array)}. Use a plain numpy array")
    copy = np.array(array, order="C")
    if copy.dtype == object:
        for index in np.ndindex(copy.shape):
            copy[index] = capture(copy[index], depth)
    elif copy.dtype.kind == "V" and copy.dtype.hasobject:
        raise JobError(f"unsupported value: a numpy array with objects in its fields {copy.dtype}")
    return copy
