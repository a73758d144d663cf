"""The tasks of one phase. Each is idle, in progress or completed, as in the paper."""

from array import array
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mapreduce.protocol.work import AttemptId, ReplicaSet, Success, TaskKind
from mapreduce_operator.master.counters import Totals
from mapreduce_operator.master.workers import Attempt

ANYWHERE = ""
_EVERYWHERE = ReplicaSet()


@dataclass(slots=True)
class Trouble:
    """What has gone wrong with one task."""

    failures: int = 0
    losses: int = 0
    """Since it last succeeded."""
    shortages: int = 0
    crashed: bool = False
    backups: int = 0
    nodes: set[str] = field(default_factory=set)
    not_before: float = 0.0


class TaskTable:
    def __init__(
        self, stage: int, kind: TaskKind, total: int, replicas: Sequence[ReplicaSet] = ()
    ) -> None:
        self.stage, self.kind, self.total = stage, kind, total
        self.replicas = replicas or [_EVERYWHERE] * total
        self.winners: list[str | None] = [None] * total
        self.counted = bytearray(total)
        self.started = array("L", [0]) * total
        self.running: dict[int, list[Attempt]] = {}
        self.troubles: dict[int, Trouble] = {}
        self.totals = Totals()
        self.completed = self.failed = self.backups = 0
        self.timings: deque[tuple[float, int]] = deque(maxlen=101)
        """The seconds and the input bytes of recent winners."""
        self.queues: dict[str, deque[int]] = {}
        """Idle tasks by the nodes that hold their input. An entry may be stale."""
        self.retries: dict[int, None] = {}
        """Idle tasks whose last attempt failed, which are placed with more care."""
        for index in range(total):
            self.requeue(index)

    @property
    def idle(self) -> int:
        return self.total - self.completed - len(self.running)

    @property
    def done(self) -> bool:
        return self.completed == self.total

    def is_idle(self, index: int) -> bool:
        return self.winners[index] is None and index not in self.running

    def attempts(self) -> Iterator[Attempt]:
        for attempts in self.running.values():
            yield from attempts

    def trouble(self, index: int) -> Trouble:
        return self.troubles.setdefault(index, Trouble())

    def requeue(self, index: int) -> None:
        for node in self.replicas[index].nodes or (ANYWHERE,):
            self.queues.setdefault(node, deque()).append(index)

    def first_queued(self, node: str) -> int | None:
        queue = self.queues.get(node)
        while queue:
            if self.is_idle(queue[0]) and queue[0] not in self.retries:
                return queue[0]
            queue.popleft()
        self.queues.pop(node, None)
        return None

    def next_attempt(self, index: int) -> AttemptId:
        return AttemptId(self.stage, self.kind, index, self.started[index])

    def note(self, attempt: AttemptId) -> None:
        self.started[attempt.index] = max(self.started[attempt.index], attempt.number + 1)

    def begin(self, attempt: Attempt) -> None:
        self.note(attempt.id)
        self.running.setdefault(attempt.id.index, []).append(attempt)
        self.retries.pop(attempt.id.index, None)
        attempt.worker.attempts[attempt.id] = attempt

    def end(self, attempt: Attempt) -> None:
        index = attempt.id.index
        del attempt.worker.attempts[attempt.id]
        self.running[index].remove(attempt)
        if not self.running[index]:
            del self.running[index]

    def complete(self, index: int, worker: str, success: Success) -> None:
        self.winners[index] = worker
        self.completed += 1
        self.retries.pop(index, None)
        if index in self.troubles:
            self.troubles[index].losses = 0
        if not self.counted[index]:
            self.counted[index] = 1
            self.totals.add(success.counters, success.counts)

    def reopen(self, index: int) -> None:
        self.winners[index] = None
        self.completed -= 1
        self.requeue(index)
