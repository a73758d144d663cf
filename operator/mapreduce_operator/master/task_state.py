"""A task's states, which are the paper's. `TaskTable` refuses any other transition."""

from enum import IntEnum


class TaskState(IntEnum):
    IDLE = 0
    IN_PROGRESS = 1
    COMPLETED = 2


TASK_TRANSITIONS = {
    (TaskState.IDLE, TaskState.IN_PROGRESS): "An attempt starts, or a new master hears of one",
    (TaskState.IDLE, TaskState.COMPLETED): "A new master reads its winner from the checkpoint",
    (TaskState.IN_PROGRESS, TaskState.COMPLETED): "An attempt succeeds, and is the winner",
    (TaskState.IN_PROGRESS, TaskState.IDLE): "Its only attempt fails, is lost or is stopped",
    (TaskState.COMPLETED, TaskState.IDLE): (
        "Its map output is lost, its input has changed, or its stage begins a second pass"
    ),
}
