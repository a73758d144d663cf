"""Cutting Parquet row groups by weight.

Each row has a weight of its own, and a group ends with the row that fills it. So groups are bounded
in bytes, and depend on the rows alone, not on the batches in which they came.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from mapreduce.arrow.casts import compute
from mapreduce.arrow.types import is_extension, items_of, pair_lists

_GROUP_BYTES = 16 * 1024 * 1024
# The writer's pages follow the stretches in which it gets a group, so those are cut by weight too.
# One stretch for the whole group would hold it twice while it is joined.
_STRETCHES_PER_GROUP = 8
_CELL_BYTES = 8
# Arrow ends a page only every 1,024 values, and holds several copies of it. So large rows, which
# would make one page of a whole group, count four times.
_LARGE_ROW_BYTES = 64 * 1024
# An array costs hundreds of bytes however short it is, so small batches are joined as they come.
_JOINED_TOGETHER = 32

_VIEWS = (pa.string_view(), pa.binary_view())
_STRINGS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), *_VIEWS)


def _least_weight(kind: Any) -> int:
    """What any value of the type takes, even a null."""
    if is_extension(kind):
        return _least_weight(kind.storage_type)
    if pa.types.is_struct(kind):
        return _CELL_BYTES + sum(_least_weight(field.type) for field in kind)
    if pa.types.is_fixed_size_list(kind):
        return int(_CELL_BYTES + kind.list_size * _least_weight(kind.value_type))
    return int(kind.byte_width) if isinstance(kind, pa.FixedSizeBinaryType) else _CELL_BYTES


def _integers(array: Any) -> Any:
    """With 0 for null. `to_numpy` would import pandas, where it is installed."""
    wide = array.cast(pa.int64())
    numbers = np.frombuffer(wide.buffers()[1], np.int64, len(wide), 8 * wide.offset)
    return numbers * _integers(wide.is_valid()) if wide.null_count else numbers


def _extra_weights(array: Any) -> Any:
    """What each value takes beyond the least: an array, or 0 for them all."""
    kind = array.type
    if not len(array) or pa.types.is_primitive(kind):
        return 0
    if kind in (pa.string(), pa.binary()) and not array.null_count:
        offsets = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
        return np.diff(offsets).astype(np.int64)
    if kind in _STRINGS:
        return _integers(
            compute().binary_length(array.cast(pa.large_binary()) if kind in _VIEWS else array)
        )
    if is_extension(kind):
        return _extra_weights(array.storage)
    if pa.types.is_dictionary(kind):
        contents = _extra_weights(array.dictionary)
        return (
            contents[_integers(array.indices)] * _integers(array.is_valid())
            if np.ndim(contents)
            else 0
        )
    if pa.types.is_struct(kind):
        return sum(map(_extra_weights, array.flatten()))
    if pa.types.is_map(kind):
        return _extra_weights(pair_lists(array))
    if not hasattr(array, "value_lengths"):
        return 0
    lengths, items = _integers(array.value_lengths()), items_of(array)
    weights = 0 if pa.types.is_fixed_size_list(kind) else lengths * _least_weight(items.type)
    if not np.ndim(extra := _extra_weights(items)):
        return weights
    totals, ends = np.concatenate([[0], np.cumsum(extra)]), np.cumsum(lengths)
    return weights + totals[ends] - totals[ends - lengths]


class RowGroups:
    def __init__(self, writer: Any, schema: Any) -> None:
        self._writer = writer
        self._schema = schema
        self._least = sum(map(_least_weight, schema.types))
        self._stretches: list[Any] = []
        self._joined: list[Any] = []
        self._latest: list[Any] = []
        self._bytes = 0

    def add(self, batch: Any, fitted: Callable[[Any], Any]) -> None:
        """Few rows at a time, so that they stay small once `fitted` adds the columns they lack."""
        rows = _GROUP_BYTES // self._least + 1
        for start in range(0, batch.num_rows, rows):
            self._add(fitted(batch.slice(start, rows)))

    def _add(self, batch: Any) -> None:
        extra = np.zeros(batch.num_rows, np.int64) + sum(map(_extra_weights, batch.columns))
        totals = np.cumsum(self._least + np.where(extra > _LARGE_ROW_BYTES, 4 * extra, extra))
        start = taken = 0
        stretch_bytes = _GROUP_BYTES // _STRETCHES_PER_GROUP
        while start < batch.num_rows:
            stretch_end = (self._bytes // stretch_bytes + 1) * stretch_bytes
            filling = int(np.searchsorted(totals, taken + stretch_end - self._bytes))
            end = min(filling + 1, batch.num_rows)
            self._latest.append(batch.slice(start, end - start))
            self._bytes += int(totals[end - 1]) - taken
            start, taken = end, int(totals[end - 1])
            if self._bytes >= _GROUP_BYTES:
                self.flush()
            elif self._bytes >= stretch_end:
                self._end_stretch()
            elif len(self._latest) == _JOINED_TOGETHER:
                self._joined.append(pa.concat_batches(self._latest))
                self._latest = []

    def _end_stretch(self) -> None:
        if batches := self._joined + self._latest:
            self._stretches.append(pa.concat_batches(batches))
            self._joined, self._latest = [], []

    def flush(self) -> None:
        self._end_stretch()
        if self._stretches:
            group = pa.Table.from_batches(self._stretches, self._schema)
            self._stretches, self._bytes = [], 0
            if not self._schema.equals(self._writer.schema):
                group = group.cast(self._writer.schema)
            self._writer.write_table(group, row_group_size=group.num_rows)
