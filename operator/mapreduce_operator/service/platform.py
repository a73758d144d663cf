"""What a job's driver needs from the place where the job runs."""

from collections.abc import Collection
from typing import Protocol

from mapreduce.protocol.work import JobIdentity
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.platform_messages import Announcement, Demand


class SupersededError(Exception):
    """The job has a newer master, or is gone. This one must stop, and touch nothing."""


class StatusTooLargeError(Exception):
    """The store will never take this status."""


class PlanMissingError(Exception):
    """A stored plan has been removed."""


class Platform(Protocol):
    """Any error but those above is taken to be passing: it is shown, and the call is repeated."""

    async def store_status(self, status: JobStatus) -> None:
        """Replace the status, unless another master has written since this one read or wrote it.

        Comparing epochs is not enough: a master that takes over must not overwrite what its
        predecessor decided after the takeover began.
        """

    async def store_plan(self, name: str, data: bytes) -> None:
        """`name` is 16 hex digits of a hash of `data`, so storing it twice is harmless."""

    async def load_plan(self, name: str) -> bytes: ...

    async def drop_plans(self, keep: Collection[str]) -> None: ...

    async def job_has_ended(self, job: JobIdentity) -> bool:
        """Whether another job, which left a claim on this one's output, is known to be over."""

    def want_workers(self, demand: Demand) -> None:
        """First called once the epoch is stored, and then on each change."""

    def announce(self, announcement: Announcement) -> None: ...
