"""The same mappers, over Arrow batches."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

PATTERN = "xyz"


def words(batch: Any) -> Iterator[Any]:
    found = pc.list_flatten(pc.ascii_split_whitespace(batch["value"]))
    yield pa.RecordBatch.from_arrays([found, pa.repeat(1, len(found))], ["key", "value"])


def matches(batch: Any) -> Iterator[Any]:
    # Arrow's regular expressions search several times as fast as its `match_substring`.
    yield batch.select(["value"]).filter(pc.match_substring_regex(batch["value"], PATTERN))


def key_and_rest(batch: Any) -> Iterator[Any]:
    lines = batch["value"].cast(pa.binary())
    columns = [pc.binary_slice(lines, 0, 10), pc.binary_slice(lines, 11, 99)]
    yield pa.RecordBatch.from_arrays([c.view(pa.string()) for c in columns], ["key", "value"])
