"""Pairs as rows: `key` unless it is None, then a dict value's fields or else `value`."""

import reprlib
from collections.abc import Sequence
from itertools import chain, repeat
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.read.dict_rows import batch_rows
from mapreduce.values import SparseColumn

Columns = dict[str, Sequence[Any]]

_SPARSE = 32
"""Rows are sparse if they fill less than one cell in so many."""

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def brief(value: Any) -> str:
    """A value, short enough for a message."""
    try:
        return _brief.repr(value)
    except ValueError:
        return f"a very long {type(value).__name__}"


def types_in(column: Sequence[Any]) -> set[type]:
    return set(map(type, column))


def all_none(column: Sequence[Any]) -> bool:
    return column[0] is None and types_in(column) == {type(None)}


def as_row(key: Any, value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        return {"value": value} if key is None else {"key": key, "value": value}
    if key is None:
        return value
    if "key" in value:
        raise JobError(
            f"the value for the key {brief(key)} has a field named 'key', which clashes with the "
            "column for the key: rename the field, or yield None as the key"
        )
    return {"key": key, **value}


def as_columns(keys: Sequence[Any], values: Sequence[Any]) -> Columns:
    """The columns in the order in which rows first show them. A missing field is None."""
    if keys[0] is not None and not any(issubclass(kind, dict) for kind in types_in(values)):
        return {"key": keys, "value": values}
    are_rows = all_none(keys) and types_in(values) == {dict}
    rows = values if are_rows else list(map(as_row, keys, values))
    names = dict.fromkeys(chain.from_iterable(rows))
    for name in names:
        if not isinstance(name, str):
            raise JobError(
                f"a column's name must be a string, and a value has the field {brief(name)}: "
                "yield dicts with string keys, or set output.format to jsonl"
            )
    if len(names) <= _SPARSE or len(names) * len(rows) <= _SPARSE * sum(map(len, rows)):
        return {name: list(map(dict.get, rows, repeat(name))) for name in names}
    filled: dict[str, dict[int, Any]] = {name: {} for name in names}
    for number, row in enumerate(rows):
        for name, value in row.items():
            filled[name][number] = value
    return {name: SparseColumn(len(rows), by_row) for name, by_row in filled.items()}


def batch_pairs(batch: Any) -> tuple[Sequence[Any], Sequence[Any]]:
    """The pairs that would be written as the rows of this batch."""
    from mapreduce.arrow.to_python import to_python

    names = batch.schema.names
    nothing = [None] * batch.num_rows
    keys = to_python(batch.column("key"), "key") if "key" in names else nothing
    fields = [name for name in names if name != "key"]
    if fields == ["value"]:
        return keys, to_python(batch.column("value"), "value")
    return keys, batch_rows(batch.select(fields)) if fields else nothing
