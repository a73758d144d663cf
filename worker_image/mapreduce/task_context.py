"""What a task is given besides its assignment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mapreduce.protocol.known_columns import YieldedColumns
from mapreduce.protocol.plan import JobPlan, Split, StagePlan
from mapreduce.protocol.remote import RemoteFiles
from mapreduce.protocol.settings import WorkerSettings
from mapreduce.protocol.slices import SliceExchange
from mapreduce.spec import JobSpec


class Progress:
    """A task says how to read how far it is, and another thread asks a few times a second.

    Asking, not telling, keeps the per-record loops free of bookkeeping.
    """

    def __init__(self) -> None:
        self.how_far: Callable[[], tuple[int, float]] = lambda: (0, 0.0)
        """Any number that changes whenever the task advances, and the fraction that is done."""
        self.replayed = 0.0
        """The part of that fraction whose calls were made earlier, and so took no time."""
        self.ticks = 0
        self.stateful_field = ""
        """The `stateless` field that keeps the task from being divided."""

    def tick(self) -> None:
        """Say that the task is alive, where there is no `how_far` to show it."""
        self.ticks += 1


RecordFilter = Callable[["TaskContext", Split, Iterator[Any]], Iterator[Any]]
"""Takes a split's blocks, batches or lines, and gives those that the task is to see."""


@dataclass
class TaskContext:
    settings: WorkerSettings
    node: str
    spec: JobSpec
    job_plan: JobPlan | None
    stage_plan: StagePlan | None
    remote: RemoteFiles | None
    """None for a task that runs with no other workers about."""
    progress: Progress
    attempt_folder: Path
    """On the scratch volume, for this attempt alone, and perhaps not yet made. A map attempt's
    output stays here; the worker removes the folder."""
    record_filter: RecordFilter | None = None
    crash_searches: Path | None = None
    """Where searches for records that crash keep their notes, if an earlier attempt crashed."""
    has_asked_for_help: bool = False
    """Before its first call, because its class was slow to make."""
    slices: SliceExchange | None = None
    """None where no other slot could help."""
    cache_key: str = ""
    """Set when what the task writes for the output is to be kept in the cache."""
    yielded: YieldedColumns = field(default_factory=YieldedColumns)
    warnings: set[str] = field(default_factory=set)
    """What the job's status should say even though the task succeeds."""

    @classmethod
    def alone(cls, settings: WorkerSettings, node: str, spec: JobSpec, name: str) -> "TaskContext":
        """With no plans and no other workers. `name` is its folder's on the scratch volume."""
        folder = Path(settings.scratch, name)
        return cls(settings, node, spec, None, None, None, Progress(), folder)

    @property
    def plan(self) -> StagePlan:
        """For code that runs only once the stage is planned."""
        assert self.stage_plan is not None
        return self.stage_plan
