"""The `status` of a MapReduceJob: what users watch, and the checkpoint a new master resumes."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from mapreduce.spec.base import Model

Phase = Literal["Pending", "Running", "Suspended", "Succeeded", "Failed"]
# Without these, the API server records an owner for every key and item.
_ATOMIC_MAP = Field(json_schema_extra={"x-kubernetes-map-type": "atomic"})


class StatusModel(Model):
    # An older command line must be able to read what a newer operator wrote.
    model_config = ConfigDict(extra="ignore")


class Condition(StatusModel):
    type: str
    """`Complete`, `Failed`, `Suspended`, `Queued`, `Stuck` or `Warning`."""
    status: Literal["True", "False"]
    """Whether it holds."""
    reason: str
    """The cause, as one word."""
    message: str = ""
    """The cause, for people."""
    last_transition_time: datetime
    """When `status` last changed."""


class TaskTally(StatusModel):
    total: int = 0
    """Tasks in this phase."""
    completed: int = 0
    """Tasks that are done."""
    running: int = 0
    """Tasks with an attempt in progress."""
    failed: int = 0
    """Attempts that failed or were lost."""
    backups: int = 0
    """Backup attempts that were started."""
    percent: float | None = None
    """How much of the phase is done, with the records that running tasks have finished. It is there
    only while tasks run."""
    seconds_left: int | None = None
    """An estimate for the phase, from the pace of its finished and running tasks."""
    slow_task: str | None = None
    """A running task that is far slower than the rest, so that nothing can be estimated."""

    @property
    def done(self) -> float:
        """In tasks, of which a running one counts in part."""
        return self.completed if self.percent is None else self.percent * self.total / 100


class Statistics(StatusModel):
    """The built-in counters. Each task counts once."""

    input_records: int = 0
    """Records that mappers were given."""
    input_bytes: int = 0
    """Bytes of input, as stored."""
    local_bytes: int = 0
    """Input read from the worker's own node or from a mounted claim."""
    remote_bytes: int = 0
    """Input read from another node or from an object store."""
    map_output_records: int = 0
    """Pairs that mappers gave, before any combiner."""
    intermediate_bytes: int = 0
    """Bytes that map tasks wrote for the shuffle."""
    shuffled_bytes: int = 0
    """Bytes that reduce tasks read."""
    reduce_groups: int = 0
    """Keys that reducers were given."""
    output_records: int = 0
    """Pairs written as output."""
    output_bytes: int = 0
    """Bytes written as output."""
    skipped_records: int = 0
    """Records skipped under `faults.maxSkippedRecords`."""
    unreadable_records: int = 0
    """Skipped records that could not be parsed, and so never reached a mapper."""


class CacheUse(StatusModel):
    """What the cache spared a step or a round."""

    maps_reused: int = 0
    """Map tasks whose work came from the cache."""
    maps_run: int = 0
    """Map tasks that ran."""
    reduces_reused: int = 0
    """Reduce tasks whose work came from the cache."""
    reduces_run: int = 0
    """Reduce tasks that ran."""
    saved_seconds: float = 0
    """How long the reused tasks took when they ran, added up."""
    reason: str = ""
    """Why the others ran, such as which function changed."""


class TimeSpent(StatusModel):
    """Seconds, which add up to those of the step or the round."""

    reading: float = 0
    """Fetching and parsing the input."""
    function: float = 0
    """In the job's own functions or commands."""
    shuffle: float = 0
    """Sorting, moving and merging the pairs."""
    writing: float = 0
    """Formatting and storing the output."""
    waiting: float = 0
    """For workers, the plan, the commit or a `rateLimit`."""


class HeavyKey(StatusModel):
    key: str
    """As Python would print it, cut short if it is long."""
    records: int = 0
    """The values that its reducer read, after any combiner."""
    bytes: int = 0
    """What it took up in the shuffle."""
    percent: float = 0
    """Those bytes, as a share of the round's shuffle."""


class OperationStatus(StatusModel):
    name: str
    """What the pipeline calls, such as `filter(is_long)`."""
    place: str = ""
    """The file and the line of that call."""
    records_in: int | None = None
    """Records that it was given, less any that a mapper skipped."""
    records_out: int | None = None
    """Records that it gave."""


class HotLine(StatusModel):
    place: str
    """The file and the line."""
    function: str = ""
    """The function that holds the line."""
    code: str = ""
    """The line's text."""
    seconds: float = 0
    """Spent on the line and in the libraries that it calls, over all tasks."""


class SkippedRecord(StatusModel):
    task: str
    """The task that skipped it."""
    place: str
    """Its file and position, or its key."""
    error: str
    """Why it was skipped."""


class Figures(StatusModel):
    """What a step and each of its rounds both have."""

    seconds: float = 0
    """From planning to sealing, less any time for which the job was stopped."""
    time: TimeSpent = Field(default_factory=TimeSpent)
    """Where those seconds went, going by the tasks that have finished."""
    statistics: Statistics = Field(default_factory=Statistics)
    """The built-in counters."""
    counters: Annotated[dict[str, int], _ATOMIC_MAP] = Field(default_factory=dict)
    """The job's own counters, as many as there is room for."""
    counters_omitted: int = 0
    """At least this many more have no room."""
    failed_attempts: int = 0
    """Attempts that failed or were lost."""
    cache: CacheUse | None = None
    """There only for a job with a cache."""
    peak_memory_bytes: int | None = None
    """The most memory that one worker used, going by the tasks that have finished."""


class RoundStatus(Figures):
    round: int = 0
    """From 0."""
    rounds: int = 1
    """How many rounds this row adds up, from that one on."""


class StepStatus(Figures):
    name: str
    """The step's name."""
    round: int = 0
    """The current or last round, from 0."""
    map: TaskTally = Field(default_factory=TaskTally)
    """That round's map tasks."""
    reduce: TaskTally = Field(default_factory=TaskTally)
    """That round's reduce tasks."""
    planned_bytes: int = 0
    """The size of that round's input."""
    requested_memory_bytes: int | None = None
    """What each ordinary worker's pod requested, to compare with `peakMemoryBytes`."""
    rounds: list[RoundStatus] = Field(default_factory=list)
    """For a step that repeats, each round. When there are many, neighbours are added up."""
    operations: list[OperationStatus] = Field(default_factory=list)
    """For a pipeline that is written in Python, the operations that make up the step."""
    heavy_keys: list[HeavyKey] = Field(default_factory=list)
    """The keys that gave the latest round's reducers the most to read, the heaviest first."""
    hot_lines: list[HotLine] = Field(default_factory=list)
    """With `mapreduce run --profile`, the lines of the job's code that took the most time."""
    skipped: list[SkippedRecord] = Field(default_factory=list)
    """A few of the skipped records. The output's `_skipped` folder has them all."""


class RecentFailure(StatusModel):
    time: datetime
    """When the master learned of it."""
    cause: str
    """`exception`, `crash`, `timeout`, `fatal`, `infrastructure`, `damaged` or `worker-lost`."""
    message: str
    """What went wrong, with the traceback if there is one."""
    worker: str
    """The worker."""
    node: str = ""
    """The worker's node."""
    tasks: list[str] = Field(default_factory=list)
    """The task that failed, or those that a lost worker was running."""
    attempt: int | None = None
    """The attempt's number."""
    log: str = ""
    """The last lines that the attempt printed."""


class WorkersStatus(StatusModel):
    ready: int = 0
    """Workers that are connected to the master."""
    lost: int = 0
    """Workers that have died."""
    avoided_nodes: list[str] = Field(default_factory=list)
    """Nodes that get no tasks for ten minutes, because tasks failed there and not elsewhere."""


class JobStatus(StatusModel):
    """How far the job is. Only its master writes this."""

    phase: Phase = "Pending"
    """Where the job is in its life."""
    message: str = ""
    """What the job is doing, why it is stuck, or why it failed."""
    conditions: list[Condition] = Field(default_factory=list)
    """Standard conditions, for `kubectl wait`."""
    start_time: datetime | None = None
    """When the job started or was last resumed."""
    completion_time: datetime | None = None
    """When the job succeeded or failed."""
    earlier_seconds: float = 0
    """How long the job ran before `startTime`: before it was interrupted, suspended or retried."""
    maps: str = ""
    """The current step's map tasks, as `completed/total`."""
    reduces: str = ""
    """The current step's reduce tasks, as `completed/total`."""
    counters: Annotated[dict[str, int], _ATOMIC_MAP] = Field(default_factory=dict)
    """The job's own counters, from `task.count`."""
    statistics: Statistics = Field(default_factory=Statistics)
    """The built-in counters. Input is what the job read from its inputs, and output is what it
    wrote to its output. The rest are sums over all steps."""
    steps: list[StepStatus] = Field(default_factory=list)
    """One for each step, with totals over its rounds."""
    workers: WorkersStatus = Field(default_factory=WorkersStatus)
    """The workers."""
    failures: list[RecentFailure] = Field(default_factory=list)
    """The most recent failures, oldest first."""
    epoch: int = 0
    """How many masters the job has had. It rises when an operator takes the job over."""
    history: str = ""
    """Rates, attempts and partition sizes for the status page, packed."""
    checkpoint: str = ""
    """Which tasks are done and where, packed."""

    @property
    def ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")
