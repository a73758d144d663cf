"""The job's workers: who is alive, and the directive that waits to be sent to each."""

import math
from dataclasses import dataclass, field
from enum import Enum, auto

from mapreduce.protocol.bundles import Bundle
from mapreduce.protocol.control import Directive, Hello, JobUpdate, Peer
from mapreduce.protocol.permits import PermitRequest
from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind, doublings_of, kind_of

# With more workers than this, what concerns them all waits for the next `decide`, so N events do
# not cost N * N steps.
FEW_WORKERS = 64
_REDUCE = TaskKind.REDUCE


class StreamState(Enum):
    CLOSED = auto()
    CATCHING_UP = auto()
    READY = auto()


@dataclass(eq=False, slots=True)
class Attempt:
    id: AttemptId
    worker: "Worker"
    assigned_at: float
    """When the timeline shows it as starting, as a Unix time. The other times are the master's."""
    began: float
    advanced: float
    backup: bool = False
    fetching: bool = False
    fraction: float = 0.0
    replayed: float = 0.0
    fetched_bytes: int = 0
    is_divided: bool = False
    alone: bool = False
    """Its task has run out of memory, so no other runs beside it."""


@dataclass(eq=False, slots=True)
class Worker:
    name: str
    node: str
    heard: float
    doublings: int = 0
    """Above 0 for a larger worker, which runs only the tasks that need its size."""
    kind: WorkerKind = JOB_KIND
    address: str = ""
    slots: int = 0
    writes_output: bool = False
    reads_bundles: bool = True
    connection: StreamState = StreamState.CLOSED
    attempts: dict[AttemptId, Attempt] = field(default_factory=dict)
    map_outputs: dict[int, int] = field(default_factory=dict)
    """The map tasks whose output it serves, and the number of the attempt that won each."""
    repeated: set[AttemptId] = field(default_factory=set)
    """What it has mentioned while catching up."""
    helped: list[Attempt] | None = None
    """The attempt that each of its idle slots helps. None until this stream has said."""
    open_slots: int = 0
    permit_requests: dict[int, PermitRequest] = field(default_factory=dict)
    """Those of this stream that wait for a grant, by their numbers."""
    asked_for_permits: float = -math.inf
    leaving: bool = False
    """It gets no more tasks, and never stays after all."""
    handed_over: int = 0
    """How many map tasks' output it has moved to bundles."""
    no_local_task_since: float | None = None
    """Since when it has wanted a map task and found no local one."""
    free_slots: int = 0
    reduces: int = 0
    """These two follow `attempts`. The scheduler reads them of every worker at every decision."""

    def count_attempts(self) -> None:
        """Call it when one begins, ends or stops fetching."""
        self.free_slots, self.reduces, is_alone = self.slots, 0, False
        for attempt in self.attempts.values():
            self.reduces += attempt.id.kind is _REDUCE
            if not attempt.fetching:
                self.free_slots -= 1
                is_alone |= attempt.alone
        if is_alone:
            self.free_slots = 0


class WorkerPool:
    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self.by_node: dict[str, list[Worker]] = {}
        """Only workers that have said hello to this master."""
        self.dismissed: set[str] = set()
        self.bundles: dict[str, Bundle] = {}
        """Those that workers have been told to read."""
        self._job_update: JobUpdate | None = None
        self._outbox: dict[str, Directive] = {}
        self._peers: dict[str, Peer] = {}
        self._joined: list[Peer] = []
        self._left: list[str] = []

    @property
    def is_small(self) -> bool:
        return len(self.workers) <= FEW_WORKERS

    def expect(self, name: str, node: str, now: float) -> Worker:
        worker = Worker(name, node, now, doublings_of(name), kind_of(name))
        return self.workers.setdefault(name, worker)

    def admit(self, hello: Hello, now: float) -> None:
        worker = self.expect(hello.worker, hello.node, now)
        if not worker.address:
            worker.node = hello.node
            self.by_node.setdefault(worker.node, []).append(worker)
        if worker.address != hello.address:
            self._peers[worker.name] = peer = Peer(worker.name, worker.node, hello.address)
            self._joined.append(peer)
        worker.address, worker.slots = hello.address, hello.slots
        worker.writes_output, worker.heard = hello.writes_output, now
        worker.reads_bundles = hello.reads_bundles
        worker.connection = StreamState.CATCHING_UP
        worker.repeated.clear()
        worker.permit_requests.clear()
        worker.helped = None
        worker.count_attempts()
        peers = list(self._peers.values())
        self._outbox[worker.name] = Directive(
            self._job_update, peers, bundles=dict(self.bundles), leave=worker.leaving
        )

    def dismiss(self, name: str) -> None:
        self.dismissed.add(name)
        self._outbox[name] = Directive(dismissed=True)
        worker = self.workers.pop(name, None)
        if worker is None:
            return
        worker.connection = StreamState.CLOSED
        if worker.address:
            del self._peers[name]
            self._left.append(name)
            self.by_node[worker.node].remove(worker)
            if not self.by_node[worker.node]:
                del self.by_node[worker.node]

    def ask_to_leave(self, worker: Worker) -> None:
        """It ends its running tasks, hands over its map output, and is then dismissed."""
        if not worker.leaving:
            worker.leaving = self.directive_for(worker).leave = True

    def staying(self) -> list[Worker]:
        return [worker for worker in self.workers.values() if not worker.leaving]

    def ready(self) -> list[Worker]:
        return [
            worker for worker in self.workers.values() if worker.connection is StreamState.READY
        ]

    def directive_for(self, worker: Worker) -> Directive:
        if worker.connection is StreamState.CLOSED:
            # Never sent. Catching up will show what the worker missed.
            return Directive()
        if (directive := self._outbox.get(worker.name)) is None:
            directive = self._outbox[worker.name] = Directive()
        return directive

    def send_job_update(self, job_update: JobUpdate) -> None:
        if job_update != self._job_update:
            self._job_update = job_update
            for worker in self.workers.values():
                self.directive_for(worker).job_update = job_update

    def send_bundle(self, name: str, bundle: Bundle | None) -> None:
        """None withdraws it."""
        if bundle is None:
            del self.bundles[name]
        else:
            self.bundles[name] = bundle
        for worker in self.workers.values():
            self.directive_for(worker).bundles[name] = bundle

    def send_peer_changes(self) -> None:
        if self._joined or self._left:
            for worker in self.workers.values():
                directive = self.directive_for(worker)
                directive.peers_joined += self._joined
                directive.peers_left += self._left
            self._joined, self._left = [], []

    def take_directives(self) -> dict[str, Directive]:
        if self.is_small:
            self.send_peer_changes()
        directives, self._outbox = self._outbox, {}
        return directives
