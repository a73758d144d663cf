"""The tasks a master hands out, and what comes back.

A job is planned once. Each round of each step is then a *stage*: planned, mapped, reduced unless it
is map-only, and sealed. Sealing the last stage commits the job's output.
"""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from mapreduce.protocol.measures import Measures, OperationCounts

MAX_MAP_TASKS = 200_000
MAX_COUNTERS = 200
MAX_COUNTER_NAME = 100

Name = Annotated[str, Meta(max_length=253)]
Natural = Annotated[int, Meta(ge=0)]
Text = Annotated[str, Meta(max_length=16_384)]


class JobIdentity(Struct, frozen=True):
    namespace: Name
    """Empty for a job on one machine."""
    name: Name
    uid: Name
    home: Text = ""
    """On one machine, `host:folder` of the job's state."""


class Topology(Struct, frozen=True):
    """Which nodes hold the inputs that are not reachable everywhere."""

    input_nodes: dict[str, list[str]] = {}
    """For each `node://` input, by its field's name such as `inputs[0]`."""
    claim_nodes: dict[str, str] = {}
    """For each claim that only one node can mount."""
    host_nodes: dict[str, str] = {}
    """The node behind a host name or address, for matching DataNodes."""


class PlanJob(Struct, frozen=True, tag=True):
    """Check the code, list the inputs and reserve the output folder."""

    topology: Topology
    live_nodes: list[str]
    ended_owner: str = ""
    """The UID of a job that has ended, whose output folder may be taken over."""
    stage: int = 0
    finished_rounds: list[int] = []
    """On a retry, how many rounds each step has finished, up to the last step that has any."""


class PlanStage(Struct, frozen=True, tag=True):
    """Cut a stage's input into splits, and choose R and the range boundaries."""

    step: int
    round: int
    """From 0."""
    previous_counters: dict[str, int]


class PlanRanges(Struct, frozen=True, tag=True):
    """Choose the range boundaries of a stage that has mapped first."""

    intermediate_bytes: int


class Map(Struct, frozen=True, tag=True):
    index: int


class Reduce(Struct, frozen=True, tag=True):
    index: int


class Seal(Struct, frozen=True, tag=True):
    """Fix which attempts' files are a stage's output. For the last stage, commit them."""

    winners: list[str]
    """The worker that won each task that wrote output."""
    input_digest: int
    last: bool
    counts: "Counts | None" = None
    counters: dict[str, int] = {}
    """The stage's totals, to keep with its output. Counters come only with a cache."""


class Abandon(Struct, frozen=True, tag=True):
    """Remove the job's temporary files and release the output folder."""

    keep_sealed: bool
    """Keep finished stages, for a retry."""


Work = PlanJob | PlanStage | PlanRanges | Map | Reduce | Seal | Abandon


class TaskKind(StrEnum):
    PLAN_JOB = "plan"
    PLAN_STAGE = "split"
    PLAN_RANGES = "ranges"
    MAP = "map"
    REDUCE = "reduce"
    SEAL = "commit"
    ABANDON = "cleanup"


class AttemptId(Struct, frozen=True, array_like=True):
    stage: Natural
    kind: TaskKind
    index: Natural
    number: Natural

    @property
    def task_name(self) -> str:
        """What `task.id`, the logs and the status call the task."""
        if self.kind in (TaskKind.MAP, TaskKind.REDUCE):
            return f"s{self.stage}-{self.kind}-{self.index:05d}"
        return f"s{self.stage}-{self.kind}"


class Assignment(Struct, frozen=True):
    attempt: AttemptId
    work: Work
    after_crash: bool = False
    """An earlier attempt killed its process, so look for the records that do that."""
    alone: bool = False
    """An earlier attempt ran out of memory, so first free what the worker's slots hold."""


class Counts(Struct, omit_defaults=True):
    """The built-in counters."""

    input_records: Natural = 0
    input_bytes: Natural = 0
    local_bytes: Natural = 0
    """The part of `input_bytes` that came from the worker's own node, or from a mounted claim."""
    remote_bytes: Natural = 0
    map_output_records: Natural = 0
    intermediate_bytes: Natural = 0
    """Written by map tasks."""
    shuffled_bytes: Natural = 0
    """Read by reduce tasks."""
    reduce_groups: Natural = 0
    output_records: Natural = 0
    output_bytes: Natural = 0
    skipped_records: Natural = 0
    unreadable_records: Natural = 0
    """The part of `skipped_records` that could not be parsed, and is not in `input_records`."""
    unseen_reads: Natural = 0
    """Params and facts of `task` that were read, though the step's fingerprint lacks them."""
    # Only with a cache. These are apart from the job's statistics, which a cache never changes.
    maps_run: Natural = 0
    maps_reused: Natural = 0
    reduces_run: Natural = 0
    reduces_reused: Natural = 0
    spent_milliseconds: Natural = 0
    saved_milliseconds: Natural = 0
    # The part of the input that an earlier step or round had written.
    passed_records: Natural = 0
    passed_local_bytes: Natural = 0
    passed_remote_bytes: Natural = 0
    operations: dict[Natural, OperationCounts] = {}
    """A pipeline's, by numbers that put a step's operations in order."""


class StageOutline(Struct, frozen=True):
    """All that the master needs to know of a stage's plan."""

    partitions: Annotated[int, Meta(ge=0, le=50_000)]
    """0 for a map-only stage."""
    split_bytes: Annotated[list[Natural], Meta(max_length=MAX_MAP_TASKS)]
    split_replicas: Annotated[list[Natural], Meta(max_length=MAX_MAP_TASKS)]
    """For each split, an index into `replica_sets`."""
    replica_sets: list["ReplicaSet"]
    counter_is_unknown: bool = False
    """This is a step's first round, and the code does not mention its `repeat.while`."""
    not_reused: Text = ""
    """With a cache, why any task would have to run."""
    map_pass: Annotated[int, Meta(ge=0, le=2)] = 0
    """1 or 2 if the stage maps first, before and after it has its range boundaries."""


class ReplicaSet(Struct, frozen=True):
    nodes: tuple[Name, ...] = ()
    """Where a split is local. Empty when it is as near to one node as to another."""
    served_by_workers: bool = False
    """It can be read only while a worker runs on one of `nodes`."""


class Plan(Struct, frozen=True):
    """A job's or a stage's plan as it is stored. Only workers open `body`."""

    body: bytes
    outline: StageOutline | None = None


class StaleStep(Struct, frozen=True):
    """A finished step that cannot be kept."""

    step: Natural
    reason: Text


class Success(Struct, frozen=True, omit_defaults=True, tag=True):
    counts: Counts | None = None
    counters: Annotated[
        dict[Annotated[str, Meta(max_length=MAX_COUNTER_NAME)], int], Meta(max_length=MAX_COUNTERS)
    ] = {}
    digest: Natural = 0
    """A map task's checksum of its output; a reduce task's sum of those that it read."""
    key_types: Annotated[dict[Natural, list[Name]], Meta(max_length=32)] = {}
    """The kinds of key that a map task gave, by input, to notice a join that cannot match."""
    plan: Plan | None = None
    warnings: Annotated[list[Text], Meta(max_length=8)] = []
    last_skipped: Text = ""
    """The error and the place of the last record that the task skipped."""
    committed: bool = False
    """A clean-up found the job's own `_SUCCESS`."""
    stale: StaleStep | None = None
    input: Annotated[int, Meta(ge=0, lt=32)] | None = None
    """Which of the step's inputs a map task read, if it has several."""
    measures: Measures | None = None
    is_first_pass: bool = False
    """A map task left its output in the output's store, and has none to serve."""


class Cause(StrEnum):
    FATAL = "fatal"
    OUTPUT_OWNED = "output-owned"
    EXCEPTION = "exception"
    CRASH = "crash"
    TIMEOUT = "timeout"
    INFRASTRUCTURE = "infrastructure"
    DAMAGED = "damaged"


class Failure(Struct, frozen=True, omit_defaults=True, tag=True):
    cause: Cause
    message: Text
    log_tail: Text = ""
    damaged_map: Natural | None = None
    owner: JobIdentity | None = None
    shortage: bool = False
    """A disk is full, or a limit on files was reached."""
    out_of_memory: bool = False


AttemptResult = Success | Failure
