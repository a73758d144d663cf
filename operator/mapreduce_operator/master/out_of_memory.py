"""A task that runs out of memory runs again alone on its worker, then on ever larger workers."""

from dataclasses import dataclass

from mapreduce_operator.master.failure_policy import JobFailedError
from mapreduce_operator.master.task_table import TaskFailures
from mapreduce_operator.master.workers import Attempt

FEWEST_TRIES = 3
"""With no larger worker to go to, the fault may still be the node's."""


@dataclass(frozen=True)
class MemoryBounds:
    ordinary: int
    """An ordinary worker's limit, or else its request. 0 if it has neither."""
    most: int
    """`workers.maxMemory`, or 0."""
    why_fixed: str = ""
    """Why there can be no larger worker here, whatever `most` says."""

    def after(self, doublings: int) -> int:
        if not doublings or self.why_fixed or self.most <= self.ordinary:
            return self.ordinary
        return min(self.most, (self.ordinary or self.most) << doublings)

    @property
    def advice(self) -> str:
        if self.why_fixed:
            return f"workers.maxMemory cannot help, because {self.why_fixed}"
        if self.most:
            return f"Raise workers.maxMemory, which is {self.most / 2**20:.0f}Mi"
        return "Set workers.maxMemory to let it move to a larger worker, or raise workers.resources"


def charge_out_of_memory(
    past: TaskFailures, attempt: Attempt, memory: MemoryBounds, why: str
) -> None:
    past.out_of_memory += 1
    if not attempt.alone:
        return  # Another task may have used the memory, now or earlier.
    doublings = attempt.worker.doublings
    if memory.after(doublings + 1) > memory.after(doublings):
        past.doublings = doublings + 1
    elif past.out_of_memory >= FEWEST_TRIES:
        raise JobFailedError(
            "OutOfMemory",
            f"{attempt.id.task_name} ran out of memory, even alone on its worker. "
            f"{memory.advice}. Last: {why}",
        )
