"""What a master and the place where its workers run tell each other."""

from dataclasses import dataclass, field

from mapreduce.protocol.work import Topology
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind


@dataclass(frozen=True)
class Obstacle:
    """Why the job cannot go on as asked. It may go away."""

    reason: str
    """One CamelCase word, for the condition and the Event."""
    message: str


@dataclass(frozen=True)
class Queued:
    """Workers that wait to be admitted, which is no fault and may take any time."""

    workers: frozenset[str] = frozenset()
    nodes: frozenset[str] = frozenset()
    """Nodes that will have no worker until one of these is admitted."""
    queue: str = ""
    """What admits them, in words."""


@dataclass(frozen=True)
class WorkerMemory:
    """In bytes, with 0 for none."""

    request: int
    limit: int


@dataclass(frozen=True)
class Observation:
    """Everything the platform sees now. Each one replaces the one before."""

    topology: Topology | None = None
    """None until it is known; planning waits for it."""
    started: frozenset[str] = frozenset()
    """Workers whose process is running. A new master waits for these before it hands out tasks."""
    starting: frozenset[str] = frozenset()
    """Workers that exist and have yet to run."""
    queued: Queued = Queued()
    """Those of `starting` that wait in a queue."""
    unschedulable: frozenset[str] = frozenset()
    """Those of `starting` for which no node has room."""
    gone: dict[str, str] = field(default_factory=dict)
    """Workers that have ended, and how. One that is in none of these three has vanished."""
    evicted: frozenset[str] = frozenset()
    """Those of `gone` that were taken away, through no fault of the job's."""
    overused: frozenset[str] = frozenset()
    """Those of `gone` that were evicted for the memory or the disk that they used."""
    leaving: frozenset[str] = frozenset()
    """Those of `started` or `gone` that have been given notice."""
    out_of_memory: frozenset[str] = frozenset()
    """Those of `gone` that were killed or evicted for the memory that they used."""
    memory: dict[WorkerKind, WorkerMemory] = field(default_factory=dict)
    """Of each kind's ordinary workers. Empty on one machine, where they share all that there is."""
    zones: dict[str, str] = field(default_factory=dict)
    """The zone of each node."""
    down_nodes: frozenset[str] = frozenset()
    """Nodes that are known to take no workers now, so that planning need not wait for them."""
    default_max: int = 0
    """How far a job that states neither `count` nor `max` may grow."""
    one_worker_only: bool = False
    """The job has a claim that only one pod can mount."""
    obstacles: tuple[Obstacle, ...] = ()
    warnings: tuple[Obstacle, ...] = ()
    """What holds the job back without stopping it."""
    refusal: Obstacle | None = None
    """Why the job can never run here. It fails."""

    @property
    def admitted(self) -> frozenset[str]:
        """Workers that are on their way up, and not in a queue."""
        return self.starting - self.queued.workers


@dataclass(frozen=True)
class LargerWorkers:
    """Workers for the tasks that have run out of memory on smaller ones."""

    doublings: int
    memory: int
    max_memory: int
    count: int


@dataclass(frozen=True)
class Demand:
    """The workers that the master wants. Each one replaces the one before."""

    epoch: int
    """Part of each `worker_name`, so that no name is used twice."""
    count: int
    """Start workers until this many exist that are not dismissed, and more if a node that the job
    needs has none. To match it, remove only those that have no node yet: the master dismisses the
    others once their output is safe. 0 removes them all."""
    kind: WorkerKind = JOB_KIND
    """The kind to start, and to count. The master dismisses the others."""
    larger: tuple[LargerWorkers, ...] = ()
    """Of that kind, beside those of `count`. Each must be able to write the output."""
    kind_can_start: bool = False
    """A worker of that kind has reached the master, so it has memory enough to start."""
    dismissed: frozenset[str] = frozenset()
    leaving: frozenset[str] = frozenset()
    """Workers that are handing over their work. They do not count, and only 0 removes them."""
    avoided_nodes: frozenset[str] = frozenset()
    input_bytes_by_node: dict[str, int] = field(default_factory=dict)
    """How much of the current stage's input each node holds. Empty until it is planned."""
    planned: bool = False
    """Whether a stage has been planned, so that `input_bytes_by_node` can be trusted."""


HEAVY_KEY = "HeavyKey"
"""The reason of a warning that quotes the job's data, though nothing has failed."""


@dataclass(frozen=True)
class Announcement:
    """Something worth an Event, passed on once the status that shows it is stored."""

    reason: str
    message: str
    warning: bool = False
