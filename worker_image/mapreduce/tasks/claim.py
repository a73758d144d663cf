"""Claiming the job's output folder, which planning does before any task writes."""

from mapreduce.formats.writing import Format, Writer, choose_format
from mapreduce.storage import Storage
from mapreduce.storage.commit import ownership
from mapreduce.storage.commit.folder import OutputFolder
from mapreduce.tasks.context import TaskContext


def _output_path(context: TaskContext) -> str:
    return str(context.spec.locate(context.spec.output.path))


def output_folder(context: TaskContext, storage: Storage) -> OutputFolder:
    store, path = storage.locate(_output_path(context))
    return OutputFolder(store, path, context.settings.job.uid, context.progress.tick)


def output_format(context: TaskContext, writer: Writer | None = None) -> Format:
    return choose_format(context.spec.output, _output_path(context), writer)


def claim_output(context: TaskContext, storage: Storage, ended_owner: str) -> None:
    # A wrong schema or compression fails now, not after the last step.
    output_format(context)
    ownership.take(
        output_folder(context, storage),
        context.settings.job,
        context.spec.retry,
        must_be_empty=context.spec.output.if_exists == "fail",
        ended_owner=ended_owner,
    )
