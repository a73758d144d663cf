"""Where a pipeline's records come from."""

import os
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, TypeVar

from mapreduce.formats.compression import compression_of
from mapreduce.formats.read.file_format import FORMAT_OF_EXTENSION
from mapreduce.spec import Input
from mapreduce_operator.client.python_api import AnyPath
from mapreduce_operator.pipeline.dataset import Dataset
from mapreduce_operator.pipeline.graph import Source
from mapreduce_operator.pipeline.job import checked
from mapreduce_operator.pipeline.places import written

T = TypeVar("T")

_START_OF_FORMAT = {None: "read_any", "text": "read", "fixed": "read"}


def read(path: AnyPath | Iterable[AnyPath], **fields: Any) -> Dataset[Any]:
    """The lines or rows of a file, a folder or a glob, or of several in turn.

    `fields` are those of a manifest's input, such as `format`, `columns` and `split_size`.
    `reader` is a function that takes a binary file and yields records.
    """
    if not isinstance(path, str | os.PathLike):
        datasets = [read(each, **fields) for each in path]
        return Dataset.union(*datasets) if datasets else from_items([])
    reader = fields.pop("reader", None)
    if "mapper" in fields or not (reader is None or callable(reader)):
        raise TypeError("read() takes no mapper, and its reader is a function")
    source = checked(Input, {"path": path, **fields})
    suffix = PurePosixPath(compression_of(source.path)[1]).suffix[1:].lower()
    format = source.format or (FORMAT_OF_EXTENSION | {"txt": "text"}).get(suffix)
    format = "reader" if reader else format
    kind = "read_pair" if source.key_size else _START_OF_FORMAT.get(format, "read_pair")
    stored = source.to_manifest() | ({"reader": reader} if reader else {})
    return Dataset(Source((), stored, written(kind, None, ""), format))


def from_items(items: Iterable[T]) -> Dataset[T]:
    """These records, or this table's rows. They travel with the job's code."""
    # These import NumPy, which a script that only reads and writes need not wait for.
    from mapreduce.pipeline.rows import records_in
    from mapreduce.runner.yielded_batches import is_table

    records = list(records_in([items]) if is_table(type(items)) else items)
    return Dataset(Source((), {"items": records}, written("unpack", None, ""), "stored"))
