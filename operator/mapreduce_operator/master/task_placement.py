"""Which idle task a worker gets: one whose input is on its node, then in its zone, then any."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.liveness import Liveness
from mapreduce_operator.master.task_table import ANYWHERE, TaskTable
from mapreduce_operator.master.workers import StreamState, Worker

# A short wait usually lets the node that has the input take the task itself.
LOCALITY_WAIT = 3.0
# These keep a look at the idle tasks from growing with the cluster.
RERUNS_CONSIDERED = 32
NODES_CONSIDERED = 8


class TaskPlacement:
    def __init__(self, tracker: AttemptTracker, liveness: Liveness) -> None:
        self._tracker, self._pool, self._liveness = tracker, tracker.pool, liveness

    def may_run(self, worker: Worker, writes: bool) -> bool:
        """Workers on an avoided node work only when no other can."""
        if not self._is_able(worker, writes):
            return False
        return self._is_wanted(worker) or not self._any_like(worker, writes, self._is_wanted)

    def choose(self, table: TaskTable, worker: Worker, writes: bool = True) -> int | None:
        if not table.idle:
            return None
        # A reduce task that is still fetching will want a slot, but only after every map task.
        beside = [a for a in worker.attempts.values() if a.id.kind is table.kind or not a.fetching]
        for attempt in beside:
            if attempt.alone:
                return None
        for index in table.alone.get(worker.doublings, ()):
            if table.is_idle(index) and self._suits_rerun(table, index, worker, writes):
                return None if beside else index
        if worker.doublings:
            return None
        for index in islice(table.reruns, RERUNS_CONSIDERED):
            if self._suits_rerun(table, index, worker, writes):
                return index
        for node in (worker.node, ANYWHERE):
            if (near := table.first_queued(node)) is not None:
                worker.no_local_task_since = None
                return near
        if not table.queues:
            return None
        if worker.no_local_task_since is None:
            worker.no_local_task_since = self._tracker.clock
        if self._tracker.clock - worker.no_local_task_since >= LOCALITY_WAIT:
            return next(self._next_tasks(table, worker, table.queues), None)
        for index in self._next_tasks(table, worker, islice(table.queues, NODES_CONSIDERED)):
            if not self._may_become_local(table, index, writes):
                return index
        return None

    def is_readable(self, table: TaskTable, index: int) -> bool:
        replicas = table.replicas[index]
        return not replicas.served_by_workers or any(
            node in self._pool.by_node for node in replicas.nodes
        )

    def unreadable_task(self, table: TaskTable) -> int | None:
        """An idle task whose replicas are all on nodes without a worker."""
        queues = [queue for node, queue in table.queues.items() if node not in self._pool.by_node]
        for queue in (*queues, table.reruns, *table.alone.values()):
            for index in queue:
                if table.is_idle(index) and not self.is_readable(table, index):
                    return index
        return None

    def _next_tasks(self, table: TaskTable, worker: Worker, nodes: Iterable[str]) -> Iterator[int]:
        """The task that each of these nodes would run next, those in the worker's zone first."""
        zones = self._liveness.observation.zones
        zone = zones.get(worker.node)
        for node in sorted(nodes, key=lambda node: zones.get(node) != zone):
            index = table.first_queued(node)
            if index is not None and self.is_readable(table, index):
                yield index

    def _may_become_local(self, table: TaskTable, index: int, writes: bool) -> bool:
        return bool(self._liveness.observation.admitted) or any(
            self._is_able(worker, writes) and self._is_wanted(worker)
            for node in table.replicas[index].nodes
            for worker in self._pool.by_node.get(node, ())
        )

    def _suits_rerun(self, table: TaskTable, index: int, worker: Worker, writes: bool) -> bool:
        past = table.failures_of(index)
        if self._tracker.clock < past.not_before or not self.is_readable(table, index):
            return False
        # A broken node fails fast, and would otherwise use up every attempt.
        return worker.node not in past.nodes or not self._any_like(
            worker, writes, lambda other: self._is_wanted(other) and other.node not in past.nodes
        )

    def _is_able(self, worker: Worker, writes: bool) -> bool:
        is_ready = worker.connection is StreamState.READY and not worker.leaving
        if not (is_ready and (worker.writes_output or not writes)):
            return False
        if not self._maps_first:
            return True
        # Its tasks keep their output in the store, through another worker if they must.
        is_served = worker.writes_output or any(
            other.writes_output and other.connection is StreamState.READY
            for other in self._pool.workers.values()
        )
        return worker.reads_bundles and is_served

    @property
    def _maps_first(self) -> bool:
        stage = self._tracker.stage
        return stage.map_pass > 0 if stage else TaskKind.PLAN_RANGES in self._tracker.tables

    def _is_wanted(self, worker: Worker) -> bool:
        return worker.node not in self._tracker.health.avoided

    def _any_like(self, worker: Worker, writes: bool, test: Callable[[Worker], bool]) -> bool:
        return any(
            other.doublings == worker.doublings and self._is_able(other, writes) and test(other)
            for other in self._pool.workers.values()
        )
