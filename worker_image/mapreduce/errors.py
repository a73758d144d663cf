"""The ways a task can fail. The class decides what the master does next."""

from collections.abc import Callable

Fault = BaseException | str
"""What a call raised, or how its process died."""
Skip = Callable[[int, Fault], None]
"""Takes a record's index in its block."""


class JobError(Exception):
    """Something no retry can mend. The job fails at once with this message."""


class RecordError(JobError):
    """One record cannot be read or written. `faults.maxSkippedRecords` may skip it."""


class UserCodeError(Exception):
    """The job's own code failed, which costs one attempt. The message holds its traceback."""


class InfrastructureError(Exception):
    """A disk, a store or a peer failed. The task runs again without using up an attempt."""


class OutOfMemoryError(InfrastructureError):
    """A process of the task died of SIGKILL, which is how the kernel frees memory."""

    def __init__(self, process: str) -> None:
        super().__init__(
            f"{process} was killed by SIGKILL, most likely because it ran out of memory"
        )


class DamagedMapOutputError(InfrastructureError):
    """A map task's output does not match its checksum, so that map task must run again."""

    def __init__(self, map_index: int) -> None:
        super().__init__(f"the output of map task {map_index} is damaged")
        self.map_index = map_index


class OutputOwnedError(JobError):
    """Another job holds the output folder. `owner` is the content of its owner file."""

    def __init__(self, message: str, owner: bytes) -> None:
        super().__init__(message)
        self.owner = owner
