"""Arrow columns as Python values, the same wherever in a job they are needed."""

from itertools import islice
from typing import Any

import pyarrow as pa

from mapreduce.arrow.types import is_extension, items_of, pair_lists
from mapreduce.errors import JobError
from mapreduce.nanoseconds import with_nanoseconds


def to_python(array: Any, name: str = "") -> list[Any]:
    """Unlike `to_pylist`, a map is a dict, and nanoseconds are kept with or without pandas."""
    try:
        return _values(array)
    except (ValueError, TypeError, OverflowError, pa.ArrowException) as error:
        column = f"column {name!r}" if name else "a column"
        raise JobError(
            f"{column} ({array.type!s:.200}) has a value that Python cannot hold ({error})"
        ) from None


def to_columns(batch: Any) -> dict[str, Any]:
    named = zip(batch.schema.names, batch.columns, strict=True)
    return {name: to_python(column, name) for name, column in named}


def _values(array: Any) -> list[Any]:
    kind = array.type
    if "map<" not in (text := str(kind)) and "[ns" not in text:
        return array.to_pylist()  # type: ignore[no-any-return]
    if is_extension(kind):
        return _values(array.storage)
    if pa.types.is_dictionary(kind):
        return _values(array.dictionary_decode())
    if pa.types.is_temporal(kind):
        return _times(array)
    if pa.types.is_struct(kind):
        names = [field.name for field in kind]
        rows = zip(*map(_values, array.flatten()), strict=True)
        dicts = (dict(zip(names, row, strict=True)) for row in rows)
        if not array.null_count:
            return list(dicts)
        pairs = zip(dicts, array.is_valid().to_pylist(), strict=True)
        return [value if is_valid else None for value, is_valid in pairs]
    if pa.types.is_map(kind):
        return _maps(pair_lists(array))
    items = iter(_values(items_of(array)))
    return [None if size is None else list(islice(items, size)) for size in _lengths(array)]


def _lengths(lists: Any) -> Any:
    return lists.value_lengths().to_pylist()


def _maps(lists: Any) -> list[Any]:
    contents = items_of(lists)
    pairs = zip(*map(_values, contents.flatten()), strict=True)
    maps = [None if size is None else dict(islice(pairs, size)) for size in _lengths(lists)]
    if sum(map(len, filter(None, maps))) < len(contents):
        raise ValueError("a map has one key twice")
    return maps


def _times(array: Any) -> list[Any]:
    kind = array.type
    if pa.types.is_timestamp(kind):
        coarse = pa.timestamp("us", kind.tz)
    else:
        coarse = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
    try:
        return _values(array.cast(coarse))
    except pa.ArrowInvalid:
        counts = array.cast(pa.int64()).to_pylist()
    whole = pa.array([count and count // 1000 for count in counts], coarse).to_pylist()
    return list(map(with_nanoseconds, whole, [(count or 0) % 1000 for count in counts]))
