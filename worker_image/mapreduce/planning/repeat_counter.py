"""A misspelt `repeat.while` is at zero after one round, which would pass for a settled loop."""

from mapreduce.protocol.plan import InputFile, JobCode
from mapreduce.spec import Function
from mapreduce.task_context import TaskContext
from mapreduce.usercode.loading import load

_LARGEST_SCRIPT = 1 << 20


def unmentioned_counter(
    context: TaskContext, code: JobCode, files: dict[str, list[InputFile]], index: int
) -> str | None:
    """A step's `repeat.while`, if no code, command or param holds that name."""
    spec = context.spec
    step = spec.steps[index] if spec.steps else None
    if step is None or step.repeat is None or step.repeat.while_ is None:
        return None
    # Imported late, since most jobs have no loop.
    from mapreduce.usercode.mentions import mentions

    folder = load(context, code, files).working_folder
    called: list[Function | None] = [step.mapper, step.combiner, step.reducer]
    called += [source.mapper for _, owner, source in spec.all_inputs() if owner == index]
    texts = [each.command.encode() for each in called if each and each.command]
    if texts:
        scripts = (file for file in folder.rglob("*") if file.is_file())
        texts += [file.read_bytes() for file in scripts if file.stat().st_size <= _LARGEST_SCRIPT]
    texts += [value.encode() for value in (spec.params or {}).values()]
    return None if mentions(code, step.repeat.while_, texts) else step.repeat.while_
