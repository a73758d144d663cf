"""What a batch mapper yields: pairs, and Arrow batches whose rows stand for pairs."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from mapreduce.errors import JobError
from mapreduce.values import iterate_result


def sort_output(output: Any) -> Iterator[tuple[bool, Iterable[Any]]]:
    """Runs of batches (True) and of pairs (False), in the order in which they were yielded."""
    import pyarrow as pa

    kinds = (pa.RecordBatch, pa.Table)
    if type(output).__name__ == "DataFrame":
        raise JobError("a batch mapper gives Arrow batches: return pyarrow.table(frame) instead")
    items = [output] if isinstance(output, kinds) else iterate_result(output)
    for is_batch, run in itertools.groupby(items, lambda item: type(item) in kinds):
        yield is_batch, (_record_batches if is_batch else iter)(run)


def _record_batches(run: Iterable[Any]) -> Iterator[Any]:
    for item in run:
        names = item.schema.names
        if len(set(names)) < len(names):
            raise JobError(f"the mapper yielded a batch with repeated column names: {names}")
        yield from item.to_batches() if hasattr(item, "to_batches") else [item]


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
