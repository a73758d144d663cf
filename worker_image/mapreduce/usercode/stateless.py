"""Whether a function carries nothing from one record to the next, and what follows from that."""

import inspect
from types import ModuleType

from mapreduce.spec import Reducer, Step
from mapreduce.usercode.loading import find


def is_stateless(module: ModuleType | None, chosen: Reducer | None) -> bool:
    if chosen is None or chosen.function is None:
        return bool(chosen and chosen.command and chosen.stateless)
    is_class = inspect.isclass(find(module, chosen.function))
    return not is_class if chosen.stateless is None else chosen.stateless


def folding_builtin(step: Step) -> str | None:
    """The builtin reducer, if it also works as the combiner."""
    if step.combiner or not step.reducer or step.reducer.builtin == "identity":
        return None
    return step.reducer.builtin
