"""The one place that tells a Streaming step from a step of Python functions."""

from collections.abc import Iterable

from mapreduce.runner.interface import Runner
from mapreduce.runner.python_runner import PythonRunner
from mapreduce.spec import Input, Step
from mapreduce.task_context import TaskContext
from mapreduce.usercode.calling import Functions


def runner_class(step: Step, inputs: Iterable[Input]) -> type[Runner]:
    if not step.has_command(inputs):
        return PythonRunner
    # Imported late, so that other jobs load none of it.
    from mapreduce.streaming.streaming_runner import StreamingRunner

    return StreamingRunner


def runner_for(context: TaskContext, functions: Functions) -> Runner:
    inputs = map(Input.model_validate, context.plan.inputs)
    return runner_class(functions.step, inputs)(context, functions)
