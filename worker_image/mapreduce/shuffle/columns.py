"""Columns of keys or values, as a batch mapper gives them."""

from collections.abc import Iterator
from typing import Any

_SLICE_ROWS = 1 << 14


def column_slices(keys: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """Both columns as lists, a few rows at a time."""
    if len(keys) != len(values):
        raise ValueError(f"{len(keys)} keys do not match {len(values)} values")
    for start in range(0, len(keys), _SLICE_ROWS):
        rows = slice(start, start + _SLICE_ROWS)
        yield _listed(keys[rows]), _listed(values[rows])


def _listed(column: Any) -> Any:
    return column.to_pylist() if hasattr(column, "to_pylist") else column
