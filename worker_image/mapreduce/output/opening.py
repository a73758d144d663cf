"""A task's way to the job's output folder, which planning takes before any task writes."""

from mapreduce.formats.write.format import OutputFormat, Writer
from mapreduce.formats.write.output_formats import choose_format
from mapreduce.output import ownership
from mapreduce.output.existing import ExistingOutput
from mapreduce.output.output_folder import OutputFolder
from mapreduce.storage import Storage
from mapreduce.task_context import TaskContext


def _output_path(context: TaskContext) -> str:
    return str(context.spec.locate(context.spec.output.path))


def output_folder(context: TaskContext, storage: Storage | None = None) -> OutputFolder:
    storage = storage or Storage(context.settings.mounts, context.node)
    store, path = storage.locate(_output_path(context))
    return OutputFolder(store, path, context.settings.job.uid, context.progress.tick)


def output_format(context: TaskContext, writer: Writer | None = None) -> OutputFormat:
    return choose_format(context.spec.output, _output_path(context), writer)


def existing_output(context: TaskContext, output: OutputFolder) -> ExistingOutput:
    return ExistingOutput(output, context.spec.output, output_format(context).extension)


def recover_output(context: TaskContext, storage: Storage, ended_owner: str) -> None:
    """Comes before all that may fail in planning, since old parts may be out of sight till then."""
    ownership.undo_stopped_commit(output_folder(context, storage), context.spec.retry, ended_owner)


def take_output(context: TaskContext, storage: Storage, ended_owner: str) -> None:
    # A wrong schema or compression fails now, not after the last step.
    output_format(context)
    spec, output = context.spec, output_folder(context, storage)

    def check() -> None:
        existing = existing_output(context, output)
        functions = [f for step in spec.steps or [] for f in (step.mapper, step.reducer) if f]
        if spec.output.if_exists == "fail":
            existing.require_empty()
        # A command's side output replaces files too, and only the commit knows their names.
        elif not any(function.command for function in functions):
            existing.replaced_files([])

    ownership.take(output, context.settings.job, spec.retry, check=check, ended_owner=ended_owner)
