"""Lines from Arrow columns, with no Python object for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mapreduce.arrow.buffers import from_values
from mapreduce.arrow.types import family


def pair_columns(batch: Any) -> list[Any]:
    """The key and the value, less one that is all null. Empty when the value is a dict."""
    if not set(names := batch.schema.names) <= {"key", "value"}:
        return []
    columns = [batch.column(name) for name in ("key", "value") if name in names]
    return [column for column in columns if column.null_count < len(column)]


def joined_rows(columns: Sequence[Any], separator: bytes, ending: bytes) -> bytes | None:
    texts, between = [], _constant(separator)
    for column in columns:
        # Arrow would print nulls and other types differently from Python.
        if pa.types.is_integer(column.type):
            column = column.cast(pa.large_string())
        if column.null_count or family(column.type) not in ("text", "bytes"):
            return None
        texts += [column.cast(pa.large_binary()), between]
    if not texts:
        return None
    lines = pc.binary_join_element_wise(*texts[:-1], _constant(ending), _constant(b""))
    _, offsets, data = lines.buffers()
    ends = np.frombuffer(offsets, np.int64, lines.offset + len(lines) + 1)
    return bytes(memoryview(data or b"")[ends[lines.offset] : ends[-1]])


def _constant(text: bytes) -> Any:
    return from_values(bytes, [text]).cast(pa.large_binary())[0]
