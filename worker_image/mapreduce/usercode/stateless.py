"""Whether a function carries nothing from one record to the next, and what follows from that."""

import inspect
from types import ModuleType

from mapreduce.spec import Input, JobSpec, Reducer, Step
from mapreduce.usercode.loading import find


def is_stateless(module: ModuleType | None, chosen: Reducer | None) -> bool:
    if chosen is None or chosen.function is None:
        return bool(chosen and chosen.command and chosen.stateless)
    is_class = inspect.isclass(find(module, chosen.function))
    return not is_class if chosen.stateless is None else chosen.stateless


def folding_builtin(
    spec: JobSpec, step: Step, inputs: list[Input], module: ModuleType | None
) -> str | None:
    """The builtin reducer, if it also works as the combiner.

    A cache must hold what a costly mapper yields, and only a stateless one's calls can be kept.
    """
    if step.combiner or not step.reducer or step.reducer.builtin == "identity":
        return None
    mappers = filter(None, (source.mapper or step.mapper for source in inputs))
    if spec.cache and not all(each.builtin or is_stateless(module, each) for each in mappers):
        return None
    return step.reducer.builtin
