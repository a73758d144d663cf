"""Where a stage learns the types of columns: from Parquet input, and from yielded batches."""

from collections.abc import Iterable
from contextlib import suppress

from mapreduce.errors import JobError
from mapreduce.formats.reading import Layouts
from mapreduce.protocol.known_columns import KnownColumn, after_a_function, columns_of, merged
from mapreduce.spec import Input, Step
from mapreduce.storage import Storage
from mapreduce.tasks.context import TaskContext
from mapreduce.tasks.empty_copy import file_columns, is_function
from mapreduce.tasks.splitting import StageInput

_FOOTERS = 16


def parquet_columns(
    context: TaskContext, storage: Storage, stage: int, given: StageInput
) -> list[KnownColumn]:
    """From a few files spread over the input, so that planning does not open them all."""
    layouts = Layouts(given.source)
    files = [file for file in given.files if layouts.of(file.path).format == "parquet"]
    columns: list[KnownColumn] = []
    for index in {(len(files) - 1) * n // (_FOOTERS - 1) for n in range(_FOOTERS) if files}:
        with suppress(JobError):  # The task that reads the file says what is wrong with it.
            schema = file_columns(context, storage, given.source, files[index]).schema
            columns += columns_of(schema, stage, yielded=False)
    return columns


def known_after_stage(context: TaskContext, yielded: Iterable[KnownColumn]) -> list[KnownColumn]:
    plan = context.stage_plan
    assert plan is not None
    known = plan.known_columns
    if context.job_plan is None:
        return merged(known, yielded)
    step = Step.model_validate(context.job_plan.steps[plan.step])
    if any(is_function(Input.model_validate(each).mapper or step.mapper) for each in plan.inputs):
        known = after_a_function(known)
    known = merged(known, yielded)
    return (
        after_a_function(known) if any(map(is_function, (step.combiner, step.reducer))) else known
    )
