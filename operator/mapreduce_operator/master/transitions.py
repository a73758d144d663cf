"""The check that every change of state passes: the job's, a task's and the master's own."""

from collections.abc import Container
from enum import Enum


def check_transition(table: Container[tuple[object, object]], old: object, new: Enum) -> None:
    if (old, new) not in table:
        raise RuntimeError(f"no transition from {type(new)(old)!r} to {new!r}")
