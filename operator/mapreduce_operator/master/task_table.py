"""The tasks of one kind in one stage: the state, the winner and the attempts of each."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mapreduce.protocol.work import AttemptId, ReplicaSet, Success, TaskKind
from mapreduce_operator.master.counters import Totals
from mapreduce_operator.master.task_state import TASK_TRANSITIONS, TaskState
from mapreduce_operator.master.transitions import check_transition
from mapreduce_operator.master.workers import Attempt

ANYWHERE = ""
_EVERYWHERE = ReplicaSet()


@dataclass(slots=True)
class TaskFailures:
    """What has gone wrong with one task."""

    failures: int = 0
    losses: int = 0
    """Since it last succeeded."""
    shortages: int = 0
    crashed: bool = False
    out_of_memory: int = 0
    doublings: int = 0
    """The size of worker that it needs."""
    backups: int = 0
    nodes: set[str] = field(default_factory=set)
    not_before: float = 0.0


class TaskTable:
    def __init__(
        self, stage: int, kind: TaskKind, total: int, replicas: Sequence[ReplicaSet] = ()
    ) -> None:
        self.stage, self.kind, self.total = stage, kind, total
        self.replicas = replicas or [_EVERYWHERE] * total
        self.states = bytearray(total)
        self.winners: list[str | None] = [None] * total
        """Whose attempt won. Who holds a map task's output is in `Worker.map_outputs`."""
        self.counted = bytearray(total)
        self.started = array("L", [0]) * total
        self.running: dict[int, list[Attempt]] = {}
        self.failures: dict[int, TaskFailures] = {}
        self.totals = Totals()
        self.by_input: dict[int, Totals] = {}
        """The built-in counts for each input, if the step has several."""
        self.completed = self.failed = self.backups = 0
        self.timings: deque[tuple[float, int]] = deque(maxlen=101)
        """The seconds and the input bytes of recent winners."""
        self.queues = defaultdict[str, deque[int]](deque)
        """Idle tasks by the nodes that hold their input. Some may have started since."""
        self.reruns: dict[int, None] = {}
        """Idle tasks whose last attempt failed, which are placed with more care."""
        self.alone: dict[int, dict[int, None]] = {}
        """Idle and running tasks that have run out of memory, by their `doublings`."""
        for index in range(total):
            self._enqueue(index)

    @property
    def idle(self) -> int:
        return self.total - self.completed - len(self.running)

    @property
    def done(self) -> bool:
        return self.completed == self.total

    def is_idle(self, index: int) -> bool:
        return self.states[index] == TaskState.IDLE

    def attempts(self) -> Iterator[Attempt]:
        for attempts in self.running.values():
            yield from attempts

    def failures_of(self, index: int) -> TaskFailures:
        return self.failures.setdefault(index, TaskFailures())

    def runs_alone(self, index: int) -> bool:
        return index in self.failures and self.failures[index].out_of_memory > 0

    def update_alone(self, index: int) -> None:
        if not self.runs_alone(index):
            return
        self.reruns.pop(index, None)
        for tasks in self.alone.values():
            tasks.pop(index, None)
        if self.winners[index] is None:
            self.alone.setdefault(self.failures[index].doublings, {})[index] = None

    @property
    def for_larger_workers(self) -> dict[int, int]:
        """How many tasks need each size."""
        return {size: len(tasks) for size, tasks in self.alone.items() if size and tasks}

    def _enqueue(self, index: int) -> None:
        for node in self.replicas[index].nodes or (ANYWHERE,):
            self.queues[node].append(index)

    def first_queued(self, node: str) -> int | None:
        queue = self.queues.get(node)
        while queue:
            index = queue[0]
            if self.is_idle(index) and index not in self.reruns and not self.runs_alone(index):
                return index
            queue.popleft()
        self.queues.pop(node, None)
        return None

    def next_attempt(self, index: int) -> AttemptId:
        return AttemptId(self.stage, self.kind, index, self.started[index])

    def note(self, attempt: AttemptId) -> None:
        self.started[attempt.index] = max(self.started[attempt.index], attempt.number + 1)

    def begin(self, attempt: Attempt) -> None:
        index = attempt.id.index
        if not attempt.backup:
            self._move(index, TaskState.IN_PROGRESS)
        self.note(attempt.id)
        self.running.setdefault(index, []).append(attempt)
        self.reruns.pop(index, None)
        attempt.worker.attempts[attempt.id] = attempt
        attempt.worker.count_attempts()

    def end(self, attempt: Attempt) -> None:
        index = attempt.id.index
        del attempt.worker.attempts[attempt.id]
        attempt.worker.count_attempts()
        attempts = self.running[index]
        attempts.remove(attempt)
        if not attempts:
            del self.running[index]
            if self.states[index] == TaskState.IN_PROGRESS:
                self.make_idle(index)

    def complete(self, index: int, worker: str, success: Success) -> None:
        self.set_winner(index, worker)
        if index in self.failures:
            self.failures[index].losses = 0
        if not self.counted[index]:
            self.counted[index] = 1
            self.totals.add(success.counters, success.counts)
            if success.input is not None:
                self.by_input.setdefault(success.input, Totals()).add({}, success.counts)

    def set_winner(self, index: int, worker: str) -> None:
        self._move(index, TaskState.COMPLETED)
        self.winners[index] = worker
        self.completed += 1
        self.update_alone(index)

    def make_idle(self, index: int) -> None:
        self._move(index, TaskState.IDLE)
        self.completed -= self.winners[index] is not None
        self.winners[index] = None
        self._enqueue(index)
        self.update_alone(index)

    def _move(self, index: int, state: TaskState) -> None:
        check_transition(TASK_TRANSITIONS, self.states[index], state)
        self.states[index] = state
