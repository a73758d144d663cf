"""The columns of a copy that has no rows to show them."""

from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from mapreduce.formats.read.file_format import TYPED_FORMATS, FileFormats
from mapreduce.formats.read.folder_fields import folder_fields
from mapreduce.formats.read.input_formats import empty_batch, open_piece
from mapreduce.protocol.plan import InputFile, Piece
from mapreduce.spec import Input, Step
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext


def is_function(chosen: Any) -> bool:
    """Whether a step's mapper, combiner or reducer may change the rows."""
    return bool(chosen and chosen.builtin != "identity")


def file_columns(context: TaskContext, storage: Storage, source: Input, file: InputFile) -> Any:
    """A CSV file's or a typed one's, as a batch of no rows."""
    context.progress.tick()
    with storage.open(file) as stored:
        format, whole = FileFormats(source).of(file.path), Piece(0, 0, file.size)
        piece = open_piece(cast(BinaryIO, stored), file.name, format, whole)
        piece.on_bad, piece.scratch = lambda *_: None, context.settings.scratch
        piece.folder_fields = folder_fields(str(context.spec.locate(source.path)), file.path)
        return empty_batch(piece)


def copied_columns(context: TaskContext) -> Iterator[Any]:
    """A batch of no rows for each input file that names columns, if no code could change them."""
    plan = context.job_plan
    if plan is None:
        return
    steps = [Step.model_validate(step) for step in plan.steps]
    sources: dict[str, Input] = {field: source for field, _, source in context.spec.all_inputs()}
    functions = [
        *(function for step in steps for function in (step.mapper, step.combiner, step.reducer)),
        *(source.mapper for source in sources.values()),
    ]
    if any(map(is_function, functions)):
        return
    storage = Storage(context.settings.mounts, context.node, context.remote)
    for field, files in plan.inputs.items():
        formats = FileFormats(sources[field])
        for file in files:
            if file.size and formats.of(file.path).name in ("csv", *TYPED_FORMATS):
                yield file_columns(context, storage, sources[field], file)
