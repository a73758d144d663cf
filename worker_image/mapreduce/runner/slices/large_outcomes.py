"""An outcome that is too large for a message goes from its helper through the output's store."""

import secrets
import sys

from mapreduce.output.kept_slices import KeptSlices, slice_folder
from mapreduce.runner.slices.packing import LARGEST
from mapreduce.task_context import TaskContext


def store_large(context: TaskContext, data: bytes) -> str:
    name = f"{len(data)}-{secrets.token_hex(8)}"
    slices = KeptSlices(slice_folder(context, name))
    for start in range(0, len(data), LARGEST):
        slices.write({start: data[start : start + LARGEST]}, under=start)
        context.progress.tick()
    return name


def fetch_large(context: TaskContext, name: str) -> bytes:
    """Empty if any of it is lost, and the task then makes the call itself."""
    pieces = KeptSlices(slice_folder(context, name)).read_up_to(sys.maxsize)
    data = b"".join(pieces[start] for start in sorted(pieces))
    return data if name.startswith(f"{len(data)}-") else b""
