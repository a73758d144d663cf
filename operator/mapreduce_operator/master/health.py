"""Which nodes to keep away from, and which worker to give up when two cannot talk."""

from collections import Counter

from mapreduce.protocol.work import AttemptId
from mapreduce_operator.master.roster import Roster, Worker

TASKS_FAILED_IN_A_ROW = 3


class NodeHealth:
    def __init__(self, roster: Roster, avoided: list[str]) -> None:
        self.avoided = set(avoided)
        self._roster = roster
        self._failed_in_a_row: dict[str, set[str]] = {}
        self._known_nodes: set[str] = set()
        self._broken_links: Counter[str] = Counter()

    def succeeded(self, node: str) -> None:
        self._failed_in_a_row.pop(node, None)

    def failed(self, node: str, attempt: AttemptId) -> bool:
        """Note a failure, and say whether the node is avoided from now on."""
        tasks = self._failed_in_a_row.setdefault(node, set())
        tasks.add(attempt.task_name)
        return len(tasks) >= TASKS_FAILED_IN_A_ROW and self._avoid(node)

    def _avoid(self, node: str) -> bool:
        # When most nodes fail, the fault is not theirs.
        self._known_nodes |= {node, *self._roster.by_node}
        if node in self.avoided or 2 * (len(self.avoided) + 1) > len(self._known_nodes):
            return False
        self.avoided.add(node)
        return True

    def blame(self, reducer: Worker, holder: Worker) -> Worker:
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
        if blamed.node not in self.avoided and not self._avoid(blamed.node):
            self._avoid_instead(blamed.node)
        return blamed

    def _avoid_instead(self, node: str) -> None:
        """An earlier guess may have been wrong, and must not keep the true culprit in use."""
        pardoned = min(sorted(self.avoided), key=self._broken_links.__getitem__, default=node)
        if self._broken_links[pardoned] < self._broken_links[node]:
            self.avoided.remove(pardoned)
            self.avoided.add(node)
