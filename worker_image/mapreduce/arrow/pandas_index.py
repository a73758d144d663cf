"""A pandas index in Arrow: a named one is a column, and an unnamed one is nothing.

pandas stores an unnamed index as a column `__index_level_0__`, and an evenly spaced one, named or
not, in the schema's metadata alone.
"""

import json
import re
from contextlib import suppress
from typing import Any

import numpy as np

from mapreduce.arrow.buffers import from_numbers
from mapreduce.errors import JobError

_UNNAMED = re.compile(r"__index_level_\d+__")


class PandasIndex:
    """Of a table with this schema and this many rows."""

    def __init__(self, schema: Any, rows: int) -> None:
        self.unnamed: list[str] = []
        self.ranges: dict[str, range] = {}
        self.lost: list[str] = []
        """Named ranges of another length, since the table was cut or joined after pandas."""
        self._metadata = schema.metadata or {}
        # The metadata is only a hint, and other programs copy it to tables that it does not fit.
        with suppress(KeyError, TypeError, ValueError):
            self._read(json.loads(self._metadata[b"pandas"]), schema.names, rows)

    def _read(self, pandas: dict[str, Any], names: list[str], rows: int) -> None:
        levels: list[str] = []
        for level in pandas["index_columns"]:
            if isinstance(level, str):
                (self.unnamed if _UNNAMED.fullmatch(level) else levels).append(level)
            elif level["name"] is not None and (name := str(level["name"])) not in names:
                numbers = range(level["start"], level["stop"], level["step"])
                if len(numbers) != rows:
                    self.lost.append(name)
                    continue
                self.ranges[name] = numbers
                levels.append(name)
                kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
                pandas["columns"].append({"name": name, "field_name": name, **kinds})
        stated = json.dumps(pandas | {"index_columns": levels}).encode()
        self._metadata = self._metadata | {b"pandas": stated}

    def names(self, stored: list[str]) -> list[str]:
        return [*(name for name in stored if name not in self.unnamed), *self.ranges]

    def with_ranges(self, batch: Any, first_row: int = 0) -> Any:
        for name, numbers in self.ranges.items():
            stretch = numbers[first_row : first_row + batch.num_rows]
            column = np.arange(len(stretch), dtype=np.int64) * stretch.step + stretch.start
            batch = batch.append_column(name, from_numbers(column))
        return batch.replace_schema_metadata(self._metadata) if self._metadata else batch


def with_index_as_columns(table: Any) -> Any:
    """For a table or a batch that a function yielded."""
    if b"pandas" not in (table.schema.metadata or {}):
        return table
    index = PandasIndex(table.schema, table.num_rows)
    if index.lost:
        raise JobError(
            f"the index {index.lost[0]!r} was lost when the table's rows changed, because "
            "pyarrow.table(frame) keeps only its range: use frame.reset_index(), or yield the frame"
        )
    return index.with_ranges(table).select(index.names(table.schema.names))
