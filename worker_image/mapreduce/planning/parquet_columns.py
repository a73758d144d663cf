"""The types of the columns that a stage reads from Parquet and other typed files."""

from contextlib import suppress

from mapreduce.errors import JobError
from mapreduce.formats.read.file_format import TYPED_FORMATS, FileFormats
from mapreduce.output.empty_copy import file_columns
from mapreduce.output.opening import output_format
from mapreduce.planning.splitting import StageInput
from mapreduce.protocol.known_columns import KnownColumn, columns_of
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext

_FOOTERS = 16


def parquet_columns(
    context: TaskContext, storage: Storage, stage: int, given: StageInput
) -> list[KnownColumn]:
    """From a few files spread over the input, so that planning does not open them all."""
    steps = context.spec.steps or []
    runs_once = len(steps) <= 1 and not any(step.repeat for step in steps)
    if runs_once and not output_format(context).extension.endswith((".parquet", ".arrow")):
        return []
    formats = FileFormats(given.source)
    files = [file for file in given.files if formats.of(file.path).name in TYPED_FORMATS]
    columns: list[KnownColumn] = []
    for index in {(len(files) - 1) * n // (_FOOTERS - 1) for n in range(_FOOTERS) if files}:
        with suppress(JobError):  # The task that reads the file says what is wrong with it.
            schema = file_columns(context, storage, given.source, files[index]).schema
            columns += columns_of(schema, stage, yielded=False)
    return columns
