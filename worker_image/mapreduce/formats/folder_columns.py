"""Parquet columns that a subfolder's name holds, as `day=2025-03-01` holds `day`.

pandas, DuckDB and Spark make a column of such a name, and pandas refuses a file that has it too.
So a part leaves it out, and its footer keeps the value and type for the jobs that read it.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

_KEY = b"mapreduce.folder_columns"


def held_by(folder: str, batches: Iterable[Any]) -> dict[str, Any]:
    """The columns in which every row has the value that the folder names, each as one row."""
    texts = dict(name.split("=", 1) for name in folder.split("/") if "=" in name)
    held: dict[str, Any] = {}
    for batch in batches if texts else ():
        for name in list(texts):
            present = name in batch.schema.names and not pa.types.is_nested(batch[name].type)
            values = batch[name].unique() if present else pa.array([])
            named = len(values) == 1 and _spells(texts[name], values[0].as_py())
            if not named or held.setdefault(name, values).to_pylist() != values.to_pylist():
                del texts[name]
    return {name: held[name] for name in texts if name in held}


def _spells(text: str, value: Any) -> bool:
    if type(value) is int and text.isascii() and text.isdigit():
        return int(text) == value
    return str(value) in (text, unquote(text)) or (
        type(value) is bool and text.title() == str(value)
    )


def footer(row: Any, names: list[str]) -> dict[bytes, bytes]:
    """`row` is a batch of the columns that are left out, and `names` are all of them, in order."""
    schema, values = (b64encode(part.serialize()).decode() for part in (row.schema, row))
    return {_KEY: json.dumps({"names": names, "schema": schema, "row": values}).encode()}


class FolderColumns:
    """Puts back what a `ParquetFile` left out."""

    def __init__(self, parquet: Any) -> None:
        self.names: list[str] = parquet.schema_arrow.names
        self._values: dict[str, Any] = {}
        if stored := (parquet.metadata.metadata or {}).get(_KEY):
            saved = json.loads(stored)
            schema = pa.ipc.read_schema(pa.py_buffer(b64decode(saved["schema"])))
            # Another program may have carried the footer over to a file with other columns.
            if [name for name in saved["names"] if name not in schema.names] == self.names:
                row = pa.ipc.read_record_batch(pa.py_buffer(b64decode(saved["row"])), schema)
                self._values = {name: row[name][0] for name in schema.names}
                self.names = saved["names"]

    def stored(self, names: list[str] | None) -> list[str] | None:
        return names and [name for name in names if name not in self._values]

    def restored(self, batch: Any, names: list[str] | None = None) -> Any:
        for name, value in self._values.items():
            batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
        return batch.select(names or self.names) if names or self._values else batch
