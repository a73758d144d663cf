"""Parquet columns that only a subfolder's name holds, as `year=2025` may hold `year`.

pandas, DuckDB and Spark make a column of such a name. A part that leaves the column out keeps its
value and type in the footer, so that a later job reads the rows as they were written.
"""

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from mapreduce.errors import JobError
from mapreduce.formats.read.folder_fields import NULL_NAME

_FOOTER_KEY = b"mapreduce.omitted_columns"


def named_by(folder: str) -> dict[str, str]:
    return dict(name.split("=", 1) for name in folder.split("/") if "=" in name)


def _spells(text: str, value: Any) -> bool:
    if not value.is_valid:
        return text == NULL_NAME
    with suppress(pa.ArrowException):
        if pa.scalar(text).cast(value.type) == value:
            return True
    return str(value.as_py()) == text


class FolderColumns:
    """Checks the columns that `folder` names in one part's batches, and may take them out."""

    def __init__(self, folder: str, schema: Any, *, omits: bool) -> None:
        self._folder, self._schema, self._omits = folder, schema, omits
        self._texts = {
            name: text for name, text in named_by(folder).items() if name in schema.names
        }
        self._values: dict[str, Any] = {}
        self.written = pa.schema(
            [field for field in schema if not omits or field.name not in self._texts]
        )
        if not self.written:
            raise JobError(f"omitColumns leaves no column for the parts in {folder}: remove it")

    def take_from(self, batch: Any) -> Any:
        for name, text in self._texts.items():
            column = batch[name]
            for value in column if pa.types.is_nested(column.type) else column.unique():
                if not _spells(unquote(text), value):
                    raise JobError(
                        f"a row for the subfolder {self._folder} has {value.as_py()!r:.100} in "
                        f"{name!r}, which pandas, DuckDB and Spark would take from the name: name "
                        f"the subfolder for the value ({NULL_NAME} for None), or not for the column"
                    )
                self._values[name] = value
        return batch.select(self.written.names)

    def footer(self) -> dict[bytes, bytes]:
        """One row with every column, in which those that the part holds have no type."""
        if not (self._omits and self._values):
            return {}
        values = {name: self._values.get(name, pa.scalar(None)) for name in self._schema.names}
        row = pa.record_batch({name: pa.repeat(value, 1) for name, value in values.items()})
        stream = pa.BufferOutputStream()
        with pa.ipc.new_stream(stream, row.schema) as writer:
            writer.write_batch(row)
        return {_FOOTER_KEY: b64encode(stream.getvalue())}


class OmittedColumns:
    """Puts back the columns that a `ParquetFile` left out."""

    def __init__(self, parquet: Any) -> None:
        self.names: list[str] = parquet.schema_arrow.names
        self._values: dict[str, Any] = {}
        if stored := (parquet.metadata.metadata or {}).get(_FOOTER_KEY):
            row = pa.ipc.open_stream(b64decode(stored)).read_next_batch()
            # Another program may have carried the footer over to a file with other columns.
            if [field.name for field in row.schema if pa.types.is_null(field.type)] == self.names:
                self._values = {
                    name: row[name][0] for name in row.schema.names if name not in self.names
                }
                self.names = row.schema.names

    def to_fetch(self, wanted: list[str] | None) -> list[str] | None:
        return wanted and [name for name in wanted if name not in self._values]

    def restored(self, batch: Any, wanted: list[str] | None = None) -> Any:
        for name, value in self._values.items():
            batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
        return batch.select(wanted or self.names) if wanted or self._values else batch
