"""The Arrow types of a job's columns, which go beside its pairs from task to task."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from msgspec import Struct
from msgspec.structs import replace


class KnownColumn(Struct, frozen=True, array_like=True, order=True):
    origin: int
    """Twice the stage's number for a column of its input, and one more for one that it yielded."""
    index: int
    name: str
    schema: bytes
    """An Arrow schema of this column alone."""
    is_current: bool = False
    """It was yielded in a batch, and no function has had the rows since."""


def columns_of(schema: Any, stage: int, *, yielded: bool) -> list[KnownColumn]:
    import pyarrow as pa

    alone = (pa.schema([("", field.type)]).serialize() for field in schema)
    return [
        KnownColumn(2 * stage + yielded, index, name, bytes(stored), yielded)
        for index, (name, stored) in enumerate(zip(schema.names, alone, strict=True))
    ]


class YieldedColumns:
    """Of the batches that a stage's mappers have yielded, as far as one task knows."""

    def __init__(self) -> None:
        self.columns: list[KnownColumn] = []
        self._latest: Any = None

    def add(self, batch: Any, stage: int) -> bool:
        """False if that cannot have added anything."""
        schema, before = batch.schema, self._latest
        if before is not None and schema.equals(before):
            return False
        self._latest = schema
        self.columns = merged(self.columns, columns_of(schema, stage, yielded=True))
        return True


def yielded_in(stage: int, columns: list[KnownColumn]) -> list[KnownColumn]:
    return [replace(column, origin=2 * stage + 1) for column in columns]


def merged(*lists: Iterable[KnownColumn]) -> list[KnownColumn]:
    """The latest of each name, in an order that does not depend on the lists."""
    columns = sorted(set(chain(*lists)))
    latest = {column.name: column.origin for column in columns}
    return [column for column in columns if column.origin == latest[column.name]]


def after_a_function(columns: Iterable[KnownColumn]) -> list[KnownColumn]:
    return [replace(column, is_current=False) for column in columns]


def empty_batch_of(columns: Iterable[KnownColumn]) -> Any:
    """The current columns, with no rows."""
    import pyarrow as pa

    current = (column for column in columns if column.is_current)
    kinds = {each.name: pa.ipc.read_schema(pa.py_buffer(each.schema)).types[0] for each in current}
    return pa.record_batch({name: pa.nulls(0, kind) for name, kind in kinds.items()})
