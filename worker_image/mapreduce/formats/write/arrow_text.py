"""Lines from Arrow columns, with no Python object for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapreduce.arrow.types import family


def pair_columns(batch: Any) -> list[Any]:
    """The key and the value, less one that is all null. Empty when the value is a dict."""
    if not set(names := batch.schema.names) <= {"key", "value"}:
        return []
    columns = [batch.column(name) for name in ("key", "value") if name in names]
    return [column for column in columns if column.null_count < len(column)]


def _as_binary(column: Any) -> Any | None:
    """None for a column that Arrow would print differently from Python."""
    if column.null_count:
        return None
    if pa.types.is_integer(column.type):
        column = column.cast(pa.large_string())
    if family(column.type) in ("text", "bytes"):
        return column.cast(pa.large_binary())
    return None


def joined_rows(columns: Sequence[Any], separator: bytes, ending: bytes) -> bytes | None:
    pieces = []
    for column in columns:
        binary = _as_binary(column)
        if binary is None:
            return None
        pieces += [binary, _constant(separator)]
    if not pieces:
        return None
    lines = pc.binary_join_element_wise(*pieces[:-1], _constant(ending), _constant(b""))
    _, offsets, data = lines.buffers()
    ends = np.frombuffer(offsets, np.int64, lines.offset + len(lines) + 1)
    return bytes(memoryview(data or b"")[ends[lines.offset] : ends[-1]])


def _constant(text: bytes) -> Any:
    # pa.scalar() would import pandas, where it is installed.
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])[0]
