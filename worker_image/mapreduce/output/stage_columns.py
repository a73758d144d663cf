"""Where a stage learns the types of columns: from Parquet input, and from yielded batches."""

import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from mapreduce import counting
from mapreduce.errors import JobError
from mapreduce.formats.pairs import PairsWriter
from mapreduce.formats.read.input_formats import FileFormats
from mapreduce.output.empty_copy import file_columns, is_function
from mapreduce.output.opening import output_format
from mapreduce.planning.splitting import StageInput
from mapreduce.protocol.known_columns import (
    KnownColumn,
    after_a_function,
    columns_of,
    empty_batch_of,
    merged,
)
from mapreduce.runner.yielded_batches import sort_output
from mapreduce.spec import Input, Step
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext

_FOOTERS = 16


def parquet_columns(
    context: TaskContext, storage: Storage, stage: int, given: StageInput
) -> list[KnownColumn]:
    """From a few files spread over the input, so that planning does not open them all."""
    if len(context.spec.step_names()) == 1 and not _writes_parquet_or_repeats(context):
        return []
    formats = FileFormats(given.source)
    files = [file for file in given.files if formats.of(file.path).name == "parquet"]
    columns: list[KnownColumn] = []
    for index in {(len(files) - 1) * n // (_FOOTERS - 1) for n in range(_FOOTERS) if files}:
        with suppress(JobError):  # The task that reads the file says what is wrong with it.
            schema = file_columns(context, storage, given.source, files[index]).schema
            columns += columns_of(schema, stage, yielded=False)
    return columns


def _writes_parquet_or_repeats(context: TaskContext) -> bool:
    repeats = any(step.repeat for step in context.spec.steps or ())
    return repeats or output_format(context).extension.endswith(".parquet")


def note_columns_of_no_rows(context: TaskContext, mapper: Callable[[Any], Any]) -> None:
    """If the step before yielded only empty batches, see what a batch mapper makes of one."""
    plan = context.stage_plan
    assert plan is not None
    if not any(column.is_current for column in plan.known_columns):
        return
    PairsWriter(empty := io.BytesIO()).close()
    if any(file.size != empty.tell() for file in plan.files):
        return
    counters = counting.counters.copy()
    with suppress(Exception):  # A mapper need not expect a batch with no rows.
        for is_batch, run in sort_output(mapper(empty_batch_of(plan.known_columns))):
            for batch in run if is_batch else ():
                context.yielded.add(batch, plan.stage)
    counting.restore(counters)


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
