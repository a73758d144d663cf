"""Makes `task.input_path` follow each call while calls overlap. Otherwise it is a plain name."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType

from mapreduce import task
from mapreduce.usercode.task_facts import INPUT_PATH
from mapreduce.usercode.unseen_reads import note_read

of_call: ContextVar[str | None] = ContextVar("input_path")


class _Task(ModuleType):
    @property
    def input_path(self) -> str | None:
        note_read(INPUT_PATH)
        path: str | None = of_call.get(vars(self)["input_path"])
        return path

    @input_path.setter
    def input_path(self, path: str | None) -> None:
        vars(self)["input_path"] = path


@contextmanager
def following_calls() -> Iterator[None]:
    usual = task.__class__
    task.__class__ = type("module", (_Task, usual), {})
    try:
        yield
    finally:
        task.__class__ = usual
