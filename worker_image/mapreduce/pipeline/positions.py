"""The function of `with_position`."""

from typing import Any

from mapreduce import task
from mapreduce.usercode.task_facts import TASK_ID
from mapreduce.usercode.unseen_reads import note_fact

_TASK_SHIFT = 40


class WithPosition:
    """A position is a map task's number, and then a count of its records."""

    def __init__(self) -> None:
        self._attempt, self._position = ("", 0), 0

    def __call__(self, record: Any) -> tuple[int, Any]:
        self._position += 1
        if self._attempt != (attempt := (task.id, task.attempt)):
            note_fact(TASK_ID)
            self._attempt, self._position = attempt, int(task.id.rpartition("-")[2]) << _TASK_SHIFT
        return self._position, record
