"""What a batch mapper yields: pairs, and Arrow batches whose rows stand for pairs."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from mapreduce.errors import JobError
from mapreduce.values import iterate_result

_TABLES = {
    ("pyarrow", "RecordBatch"),
    ("pyarrow", "Table"),
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
}


def sort_output(output: Any) -> Iterator[tuple[bool, Iterable[Any]]]:
    """Runs of batches (True) and of pairs (False), in the order in which they were yielded."""
    returned: type = type(output)
    items = [output] if is_table(returned) else iterate_result(output)
    for kind, alike in itertools.groupby(items, type):
        yield is_table(kind), (record_batches if is_table(kind) else iter)(alike)


@cache
def is_table(kind: type) -> bool:
    """By name, so that neither pandas nor Polars is imported for it."""
    return any((base.__module__.split(".")[0], base.__name__) in _TABLES for base in kind.__mro__)


def record_batches(alike: Iterable[Any]) -> Iterator[Any]:
    import pyarrow as pa

    from mapreduce.arrow.pandas_index import with_index_as_columns
    from mapreduce.arrow.types import no_rows

    for item in alike:
        table = _as_arrow(item)
        names = table.schema.names
        if len(set(names)) < len(names):
            raise JobError(f"the mapper yielded a batch with repeated column names: {names}")
        table = with_index_as_columns(table)
        if isinstance(table, pa.RecordBatch):
            yield table
        else:
            yield from table.to_batches() or [no_rows(table.schema)]


def _as_arrow(table: Any) -> Any:
    import pyarrow as pa

    if isinstance(table, pa.RecordBatch | pa.Table):
        return table
    if not hasattr(type(table), "iloc"):
        return table.to_arrow()
    is_named = any(name is not None for name in table.index.names)
    return pa.Table.from_pandas(table, preserve_index=is_named, nthreads=1)


def batch_columns(batch: Any) -> tuple[Any, Any]:
    """Keys from `key`, if there is one. Values from `value`, or as dicts of the other columns."""
    import pyarrow as pa

    names = batch.schema.names
    keys = batch.column("key") if "key" in names else pa.nulls(batch.num_rows)
    others = [name for name in names if name != "key"]
    if not others:
        return keys, pa.nulls(batch.num_rows)
    if others == ["value"]:
        return keys, batch.column("value")
    return keys, batch.select(others).to_struct_array()


def copy_batch(batch: Any) -> Any:
    """A batch may lie on a numpy array that the mapper goes on to change."""
    import pyarrow as pa

    columns = [pa.concat_arrays([column]) for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema) if columns else batch
