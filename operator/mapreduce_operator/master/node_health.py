"""Which nodes to keep away from, and which worker to give up when two cannot talk."""

from collections import Counter

from mapreduce.protocol.work import AttemptId
from mapreduce_operator.master.workers import Roster, Worker

TASKS_FAILED_IN_A_ROW = 3
AVOID_SECONDS = 600.0


class NodeHealth:
    """A failure counts against a node only once the same task has succeeded on another."""

    def __init__(self, roster: Roster, avoided: list[str]) -> None:
        self.avoided = dict.fromkeys(avoided, 0.0)
        """Each node, and since when by the master's clock."""
        self._roster = roster
        self._failed_in_a_row: dict[str, set[str]] = {}
        self._succeeded_elsewhere: Counter[str] = Counter()
        """For each node, how many of the tasks that it failed in a row have."""
        self._known_nodes: set[str] = set()
        self._broken_links: Counter[str] = Counter()

    def failed(self, node: str, attempt: AttemptId) -> None:
        self._failed_in_a_row.setdefault(node, set()).add(attempt.task_name)

    def succeeded(self, node: str, attempt: AttemptId, now: float) -> list[str]:
        """Note a success, and return the nodes that it shows to be at fault."""
        self._forget_failures(node)
        at_fault = []
        for other, tasks in self._failed_in_a_row.items():
            if attempt.task_name in tasks:
                tasks.remove(attempt.task_name)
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
        self._known_nodes |= {node, *self._roster.by_node}
        if node in self.avoided or 2 * (len(self.avoided) + 1) > len(self._known_nodes):
            return False
        self.avoided[node] = now
        return True

    def blame(self, reducer: Worker, holder: Worker, now: float) -> Worker:
        """Choose the end of a broken link to give up, and keep away from its node."""
        self._broken_links.update({reducer.node, holder.node})
        writers = {worker.node for worker in self._roster.ready() if worker.writes_output}
        blamed = max(
            (holder, reducer),
            key=lambda worker: (
                writers != {worker.node},
                worker.node in self.avoided,
                self._broken_links[worker.node],
            ),
        )
        if blamed.node not in self.avoided and not self._avoid(blamed.node, now):
            self._avoid_instead(blamed.node, now)
        return blamed

    def _avoid_instead(self, node: str, now: float) -> None:
        """An earlier guess may have been wrong, and must not keep the true culprit in use."""
        pardoned = min(sorted(self.avoided), key=self._broken_links.__getitem__, default=node)
        if self._broken_links[pardoned] < self._broken_links[node]:
            del self.avoided[pardoned]
            self.avoided[node] = now
