"""The columns of a copy that has no rows to show them."""

from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from mapreduce.formats.folder_fields import folder_fields
from mapreduce.formats.reading import Layouts, empty_batch, open_piece
from mapreduce.protocol.plan import Piece
from mapreduce.spec import Input, Step
from mapreduce.storage import Storage
from mapreduce.tasks.context import TaskContext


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
    if any(function and function.builtin != "identity" for function in functions):
        return
    storage = Storage(context.settings.mounts, context.node, context.remote)
    for field, files in plan.inputs.items():
        layouts = Layouts(sources[field])
        pattern = str(context.spec.locate(sources[field].path))
        for file in files:
            if file.size and (layout := layouts.of(file.path)).format in ("csv", "parquet"):
                with storage.open(file) as stored:
                    whole = Piece(0, 0, file.size)
                    piece = open_piece(cast(BinaryIO, stored), file.name, layout, whole)
                    piece.on_bad, piece.scratch = lambda *_: None, context.settings.scratch
                    piece.folder_fields = folder_fields(pattern, file.path)
                    yield empty_batch(piece)
                context.progress.tick()
