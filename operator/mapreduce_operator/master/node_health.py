"""Which nodes to keep away from, and which worker to give up when two cannot talk."""

from collections import Counter

from mapreduce.protocol.work import AttemptId, TaskKind
from mapreduce_operator.master.workers import Worker, WorkerPool

TASKS_FAILED_IN_A_ROW = 3
AVOID_SECONDS = 600.0


class NodeHealth:
    """A failure counts against a node only once the same task has succeeded on another."""

    def __init__(self, pool: WorkerPool, avoided: list[str]) -> None:
        self.avoided = dict.fromkeys(avoided, 0.0)
        """Each node, and since when by the master's clock."""
        self._pool = pool
        self._failed_in_a_row: dict[str, set[tuple[int, TaskKind, int]]] = {}
        self._succeeded_elsewhere: Counter[str] = Counter()
        """For each node, how many of the tasks that it failed in a row have."""
        self._known_nodes: set[str] = set()
        self._unreachable: Counter[str] = Counter()

    def failed(self, node: str, attempt: AttemptId) -> None:
        task = attempt.stage, attempt.kind, attempt.index
        self._failed_in_a_row.setdefault(node, set()).add(task)

    def succeeded(self, node: str, attempt: AttemptId, now: float) -> list[str]:
        """Note a success, and return the nodes that it shows to be at fault."""
        if node in self._failed_in_a_row:
            self._forget_failures(node)
        at_fault, task = [], (attempt.stage, attempt.kind, attempt.index)
        for other, tasks in self._failed_in_a_row.items():
            if task in tasks:
                tasks.remove(task)
                self._succeeded_elsewhere[other] += 1
                enough = self._succeeded_elsewhere[other] >= TASKS_FAILED_IN_A_ROW
                if enough and self._avoid(other, now):
                    at_fault.append(other)
        return at_fault

    def expire(self, now: float) -> None:
        for node, since in list(self.avoided.items()):
            if now - since >= AVOID_SECONDS:
                del self.avoided[node]
                self._forget_failures(node)

    def _forget_failures(self, node: str) -> None:
        self._failed_in_a_row.pop(node, None)
        self._succeeded_elsewhere.pop(node, None)

    def _avoid(self, node: str, now: float) -> bool:
        # When most nodes fail, the fault is not theirs.
        self._known_nodes |= {node, *self._pool.by_node}
        if node in self.avoided or 2 * (len(self.avoided) + 1) > len(self._known_nodes):
            return False
        self.avoided[node] = now
        return True

    def choose_to_remove(self, reducer: Worker, holder: Worker, now: float) -> Worker:
        """Choose which of two workers that cannot talk to remove, and avoid its node."""
        self._unreachable.update({reducer.node, holder.node})
        writers = {worker.node for worker in self._pool.ready() if worker.writes_output}
        chosen = max(
            (holder, reducer),
            key=lambda worker: (
                writers != {worker.node},
                worker.node in self.avoided,
                self._unreachable[worker.node],
            ),
        )
        if chosen.node not in self.avoided and not self._avoid(chosen.node, now):
            self._avoid_instead(chosen.node, now)
        return chosen

    def _avoid_instead(self, node: str, now: float) -> None:
        """An earlier guess may have been wrong, and must not keep the faulty node in use."""
        least_likely = min(sorted(self.avoided), key=self._unreachable.__getitem__, default=node)
        if self._unreachable[least_likely] < self._unreachable[node]:
            del self.avoided[least_likely]
            self.avoided[node] = now
