"""The messages on the one stream between a worker and the master.

A stream is ordered and reliable, so nothing is acknowledged. When it breaks, the worker opens
another and repeats everything it knows of the stage: `Hello`, then reports until one is `complete`.
"""

from typing import Annotated

from msgspec import Meta, Struct, field

from mapreduce.protocol.bundles import Bundle, HandOver
from mapreduce.protocol.permits import Grant, PermitRequest
from mapreduce.protocol.slices import MAX_HELPERS
from mapreduce.protocol.work import Assignment, AttemptId, AttemptResult, Name, Natural

PROTOCOL_VERSION = 1
OUTDATED = "the worker image is too old for this job's spec"
"""Starts the exit message of a worker that speaks this version but cannot read the spec."""

STOP_SECONDS = 2.0
"""How long a task that is no longer wanted has to leave its slot, which is otherwise killed."""
EXIT_SECONDS = 30.0
"""How long a slot has for its threads and exit hooks, unless `faults.taskTimeout` is less."""

Seconds = Annotated[float, Meta(ge=0, le=1e9)]


class Hello(Struct, frozen=True, tag=True):
    worker: Name
    node: Name
    address: Name
    slots: Annotated[int, Meta(ge=1, le=256)]
    writes_output: bool
    highest_epoch: Natural = 0
    """The newest master that this worker has obeyed."""
    reads_bundles: bool = False
    """False for the first release, which also knows no stage that maps first."""


class Running(Struct, frozen=True, array_like=True):
    attempt: AttemptId
    fetching: bool = False
    """A reduce attempt whose input is not yet local. It holds no slot."""
    seconds: Seconds = 0.0
    """Time spent in a slot."""
    fraction: Annotated[float, Meta(ge=0, le=1)] = 0.0
    stalled_seconds: Seconds = 0.0
    fetched_bytes: Natural = 0
    helpers: Annotated[int, Meta(ge=0, le=MAX_HELPERS)] | None = None
    """How many other slots it could keep busy. None unless it is divided."""
    stateful_field: Name = ""
    """The `stateless` field that keeps it from being divided."""
    replayed: Annotated[float, Meta(ge=0, le=1)] = 0.0
    """The part of `fraction` that took it no time, since the calls were made earlier."""


class Finished(Struct, frozen=True, array_like=True):
    attempt: AttemptId
    result: AttemptResult
    seconds: Seconds = 0.0


class Report(Struct, frozen=True, omit_defaults=True, tag=True):
    """Sent when something finishes, and otherwise as a heartbeat."""

    running: Annotated[list[Running], Meta(max_length=1024)] = []
    finished: Annotated[list[Finished], Meta(max_length=1024)] = []
    unreachable: Annotated[list[Name], Meta(max_length=2048)] = []
    """Workers whose map output this one has needed and failed to reach for `workerTimeout`."""
    complete: bool = True
    """False while more of what happened before this stream is to follow."""
    open_slots: Natural = 0
    """Slots whose process has started and not yet ended."""
    exit_timed_out: bool = False
    """A slot was killed because it took too long to end."""
    permit_requests: Annotated[list[PermitRequest], Meta(max_length=1024)] = []
    """Each is sent once on a stream, and waits for its `Grant`."""
    leaving: bool = False
    given_back: Annotated[list[AttemptId], Meta(max_length=1024)] = []
    """Attempts that a leaving worker has stopped, and whose slices are kept."""
    hand_overs: list[HandOver] = []
    """All of them, in every complete report."""

    @property
    def is_heartbeat(self) -> bool:
        """It says only what the worker is doing."""
        return not self.finished and self == Report(self.running, open_slots=self.open_slots)


class Peer(Struct, frozen=True, array_like=True):
    worker: str
    node: str
    address: str


class Help(Struct, frozen=True, array_like=True):
    """One idle slot is to take slices of this attempt, from the worker that runs it."""

    attempt: AttemptId
    worker: str


class JobUpdate(Struct, frozen=True):
    """The state of the job, sent when a worker joins and whenever it changes."""

    epoch: int
    spec: bytes
    """The job's `spec`, as JSON."""
    stage: int
    job_plan: str = ""
    stage_plan: str = ""
    """The plans' names, by which workers fetch them. Empty until they are made."""
    map_tasks: int = 0


class Directive(Struct, omit_defaults=True):
    """Applied in the order of these fields. An empty one is the master's heartbeat."""

    job_update: JobUpdate | None = field(default=None, name="briefing")
    peers_joined: list[Peer] = []
    """After a job update on a new stream, all of them."""
    peers_left: list[str] = []
    bundles: dict[str, Bundle | None] = {}
    """By name, those that are new or withdrawn. On a new stream, all of them."""
    discard: list[AttemptId] = []
    """Stop these attempts, or forget their results."""
    serve: list[AttemptId] = []
    """Map attempts that won."""
    start: list[Assignment] = []
    help: list[Help] | None = None
    """Replaces the worker's list."""
    grants: list[Grant] = []
    end_slots: bool = False
    """The job is over, and will say so once the job's code has exited."""
    leave: bool = False
    """Leave as on a notice, but with no deadline."""
    dismissed: bool = False
    """The worker is to exit."""
