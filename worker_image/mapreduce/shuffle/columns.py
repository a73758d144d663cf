"""Columns of keys or values, as a batch mapper gives them."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from mapreduce.shuffle import loops

_BLOCK_ROWS = 1 << 14


class _Buffers(NamedTuple):
    """An Arrow array with no nulls, which native/columns.c reads in place."""

    kind: str
    length: int
    width: int
    data: memoryview
    offsets: memoryview


def column_blocks(keys: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """Both columns as the buffer takes them, a few rows at a time."""
    if len(keys) != len(values):
        raise ValueError(f"{len(keys)} keys do not match {len(values)} values")
    cuts = {*range(0, len(keys), _BLOCK_ROWS), len(keys), *_chunk_ends(keys), *_chunk_ends(values)}
    for start, end in itertools.pairwise(sorted(cuts)):
        yield _readable(keys[start:end]), _readable(values[start:end])


def _chunk_ends(column: Any) -> Iterator[int]:
    return itertools.accumulate(map(len, getattr(column, "chunks", ())))


def _readable(column: Any) -> list[Any] | _Buffers:
    if not hasattr(column, "to_pylist"):
        return list(column)
    from mapreduce.arrow.to_python import to_python

    array = next(filter(len, column.chunks)) if hasattr(column, "chunks") else column
    buffers = _buffers(array) if loops.COMPILED and not array.null_count else None
    return buffers or to_python(array)


def _buffers(array: Any) -> _Buffers | None:
    import pyarrow as pa

    kind = array.type
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        is_text = kind in (pa.string(), pa.large_string())
        width = 4 if kind in (pa.string(), pa.binary()) else 8
        _, offsets, data = (memoryview(buffer or b"") for buffer in array.buffers())
        first = array.offset * width
        return _Buffers("s" if is_text else "b", len(array), width, data, offsets[first:])
    if pa.types.is_fixed_size_binary(kind):
        return _fixed_width("b", array)
    if kind in (pa.float32(), pa.float64()):
        return _fixed_width("f", array.cast(pa.float64()))
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return _fixed_width("i", array.cast(pa.int64()))
    return None


def _fixed_width(kind: str, array: Any) -> _Buffers:
    # Not by `to_numpy`, which imports pandas where it is installed.
    width = array.type.byte_width
    items = memoryview(array.buffers()[1] or b"").cast("B")[array.offset * width :]
    return _Buffers(kind, len(array), width, items, memoryview(b""))
