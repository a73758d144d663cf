"""Rows of fields to dicts, the largest cost of reading CSV and Parquet record by record."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

Row = dict[str, Any]
Builder = Callable[[Iterable[Sequence[Any]]], list[Row]]


@lru_cache(maxsize=64)
def dict_builder(names: tuple[str, ...], indices: tuple[int, ...], width: int) -> Builder:
    """A comprehension written for these columns, which is much faster than `dict(zip(...))`.

    Only numbers go into its source: the names reach it as values. It raises ValueError for a row
    that does not have `width` fields.
    """
    items = ", ".join(f"name{n}: field{index}" for n, index in enumerate(indices))
    fields = "".join(f"field{index}, " for index in range(width))
    scope = {f"name{n}": name for n, name in enumerate(names)}
    build: Builder = eval(f"lambda rows: [{{{items}}} for ({fields}) in rows]", scope)
    return build


def batch_rows(batch: Any) -> list[Row]:
    """The rows of a `pyarrow.RecordBatch`."""
    from mapreduce.arrow.to_python import to_columns

    if not (columns := to_columns(batch)):
        return [{} for _ in range(batch.num_rows)]
    build = dict_builder(tuple(columns), tuple(range(len(columns))), len(columns))
    return build(zip(*columns.values(), strict=True))
