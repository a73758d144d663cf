"""Whether new parts have the columns of those that `replaceFolders` keeps.

pandas, DuckDB and Spark take the columns of a folder from one of its files. They then refuse the
others, or cast their values and drop their other columns without a word.
"""

import csv
import io
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from posixpath import dirname
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from mapreduce.arrow.types import no_rows
from mapreduce.errors import JobError
from mapreduce.formats.compression import compression_of, decompressing
from mapreduce.formats.omitted_columns import OmittedColumns, named_by
from mapreduce.formats.write.format import OutputFormat
from mapreduce.formats.write.schema import unify

_SAME_IN_PARQUET = re.compile(r"\blarge_|_view\b| not null|(?<=<)(item|element): | \('\w+'\)")


def stored_columns(file: BinaryIO, name: str) -> Any:
    """The Arrow schema of a Parquet, Arrow or CSV file."""
    compression, stem = compression_of(name)
    try:
        if stem.endswith(".arrow"):
            return pa.ipc.open_file(file).schema
        if stem.endswith(".parquet"):
            parquet = pq.ParquetFile(file, pre_buffer=False)
            fields = OmittedColumns(parquet).restored(no_rows(parquet.schema_arrow)).schema
            return pa.schema(
                (f.name, f.type.value_type if pa.types.is_dictionary(f.type) else f.type)
                for f in fields
            )
        text = io.TextIOWrapper(decompressing(file, compression), "utf-8-sig", "replace", "")
        header = next(csv.reader(text, delimiter="\t" if stem.endswith(".tsv") else ","), [])
        return pa.schema((column, pa.string()) for column in header)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise JobError(f"cannot read the columns of {name} ({error}): mend or remove it") from None


class RemainingColumns:
    def __init__(self, form: OutputFormat, remaining: Mapping[str, Any]) -> None:
        """`remaining` has the schemas of some files, by their paths in the output."""
        self._form, self._remaining = form, remaining
        self._named = {column for path in remaining for column in named_by(dirname(path))}
        try:
            # Where they differ already, the widest lets the folders be mended one by one.
            self._columns = unify(remaining.values())
        except JobError as error:
            raise JobError(f"in the subfolders that replaceFolders keeps, {error}") from None

    def adopted_by(self, schema: bytes) -> bytes:
        """The new parts' schema. Unless declared, it takes on wider types and more columns."""
        form, difference = self._form, self._difference(schema)
        if difference and form.unifies:
            with suppress(JobError):
                theirs = form.schema_of(form.encode_batch(no_rows(self._columns)))
                schema = form.unify([theirs, schema])
                difference = self._difference(schema)
        if difference:
            raise JobError(
                f"{difference}, which replaceFolders keeps, so the output could not be read as one "
                "table: match it, with output.schema if need be, or write every subfolder again"
            )
        return schema

    def _described(self, columns: Any, left_out: Collection[str]) -> dict[str, str]:
        if not self._form.extension.endswith((".parquet", ".arrow")):
            return {name: f"field {number}" for number, name in enumerate(columns.names, 1)}
        fields = (field for field in columns if field.name not in left_out)
        return {field.name: _SAME_IN_PARQUET.sub("", str(field.type)) for field in fields}

    def _difference(self, schema: bytes) -> str:
        # Read from a file, since Parquet changes some types.
        empty = io.BytesIO()
        self._form.write(empty, [], schema)
        written = stored_columns(io.BytesIO(empty.getvalue()), self._form.extension)
        # Other programs leave out the columns that a subfolder names.
        left_out = self._named - (set(written.names) & set(self._columns.names))
        new, old = self._described(written, left_out), self._described(self._columns, left_out)
        for column in (name for name in new | old if new.get(name) != old.get(name)):
            for path, columns in self._remaining.items():
                theirs = self._described(columns, left_out).get(column, "absent")
                if theirs != (ours := new.get(column, "absent")):
                    return (
                        f"the column {column!r} is {ours} in the new parts and {theirs} in {path}"
                    )
        return ""
