"""The columns whose types are still known once a stage's functions have run."""

from collections.abc import Iterable

from mapreduce.output.empty_copy import is_function
from mapreduce.protocol.known_columns import KnownColumn, after_a_function, merged
from mapreduce.spec import Input, Step
from mapreduce.task_context import TaskContext


def known_after_stage(context: TaskContext, yielded: Iterable[KnownColumn]) -> list[KnownColumn]:
    plan = context.plan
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
