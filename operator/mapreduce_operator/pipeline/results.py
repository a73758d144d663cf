"""Reads the records of a job's output back into the caller's process."""

import dataclasses
import io
import pickle
import shutil
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import numpy as np
from pydantic import BaseModel

from mapreduce.formats.read.file_format import FileFormats
from mapreduce.formats.read.input_formats import open_piece, read_blocks
from mapreduce.pipeline.records import class_named
from mapreduce.protocol.plan import Piece
from mapreduce.protocol.settings import Mounts
from mapreduce.spec import Input
from mapreduce.storage import Storage
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.output_files import OpenedFiles
from mapreduce_operator.client.target import Target

_DATA = (
    *(int, float, complex, str, tuple, list, dict, set, frozenset, range, Decimal, Fraction, UUID),
    *(date, time, timedelta, tzinfo, Enum, PurePath, SimpleNamespace, BaseModel, np.dtype),
    deque,
)
_ARRAYS_AND_TIMES = {
    ("mapreduce.nanoseconds", "with_nanoseconds"),
    ("pandas._libs.tslibs.timestamps", "_unpickle_timestamp"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


def records_in_parts(
    parts: OpenedFiles, classes: dict[str, type], *, is_trusted: bool
) -> Iterator[Any]:
    """Others may be able to write to a cluster's storage, so what comes from there may name only
    the pipeline's own classes, and classes that just hold data."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) == (class_named.__module__, class_named.__name__):
                return classes.__getitem__
            if own := classes.get(f"{module}.{name}"):
                return own
            if is_trusted or (module, name) in _ARRAYS_AND_TIMES:
                return super().find_class(module, name)
            found = super().find_class(module, name) if module in sys.modules else None
            if isinstance(found, type) and (
                issubclass(found, _DATA) or dataclasses.is_dataclass(found)
            ):
                return found
            raise CommandError(
                f"a record needs {module}.{name}, and results from a cluster may hold only data: "
                "map it to a dict or a dataclass, whose module this program has imported"
            )

    for name, stored in parts:
        with tempfile.TemporaryFile() as file:  # A claim's files come as a stream.
            shutil.copyfileobj(stored, file)
            format, size = FileFormats(Input(path="part")).of(name), file.tell()
            file.seek(0)
            for block in read_blocks(open_piece(file, name, format, Piece(0, 0, size))):
                for packed in block.values:
                    yield Unpickler(io.BytesIO(packed)).load()


def remove_from_cluster(target: Target, job: MapReduceJob, *, delete_job: bool) -> None:
    jobs, output = target.cluster(), job.spec.locate(job.spec.output.path)
    found = jobs.find(job.metadata.name) if delete_job else None
    # Another job may have the name, in which case this one was refused.
    if found and found.spec["output"]["path"] == job.spec.output.path:
        jobs.delete(found)
    if output.scheme == "pvc":
        from mapreduce_operator.client.cluster.claim_files import ClaimFiles

        ClaimFiles(jobs.connection, jobs.namespace, workers=job.spec.workers).remove(output)
    else:
        store, path = Storage(Mounts("."), "").locate(str(output))
        folder, _, name = path.rpartition("/")
        store.remove(folder, [name])
