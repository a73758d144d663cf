"""Gives workers with room the tasks that placement and the backup policy choose."""

from mapreduce.protocol.work import Map, Reduce, Work
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.backups import stragglers
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_placement import TaskPlacement
from mapreduce_operator.master.task_table import TaskTable
from mapreduce_operator.master.workers import Attempt, Worker

# The paper's backups cost a few percent. This bounds them when every task looks slow.
MAX_BACKUPS_PER_TASK = 2


class Scheduler:
    def __init__(self, tracker: AttemptTracker, placement: TaskPlacement) -> None:
        self._tracker, self._pool, self._placement = tracker, tracker.pool, placement

    def start_control_task(self, work: Work) -> None:
        (table,) = self._tracker.tables.values()
        placement = self._placement
        for worker in self._pool.workers.values():
            if placement.may_run(worker, writes=True) and placement.choose(table, worker) == 0:
                self._tracker.start(table, 0, worker, work)
                return

    def fill(self, stage: Stage, workers: list[Worker]) -> None:
        """One task for each worker in turn, so that a small job spreads out."""
        while workers:
            workers = [
                worker
                for worker in workers
                if (worker.free_slots > 0 and self._give_map(stage, worker))
                or self._give_reduce(stage, worker)
            ]

    def start_backups(self, stage: Stage) -> None:
        def size(attempt: Attempt) -> int:
            is_map = attempt.id.kind is stage.maps.kind
            return stage.split_bytes[attempt.id.index] if is_map else attempt.fetched_bytes

        spare: list[Worker] | None = None
        for table, work in ((stage.maps, Map), (stage.reduces, Reduce)):
            if table is stage.maps and not stage.needs_maps:
                continue
            for straggler in stragglers(table, size, self._tracker.clock):
                if spare is None:
                    spare = [worker for worker in self._pool.ready() if worker.free_slots > 0]
                if worker := self._backup_worker(stage, table, straggler, spare):
                    self._tracker.start(table, straggler.id.index, worker, work(straggler.id.index))

    def _give_map(self, stage: Stage, worker: Worker) -> bool:
        maps, placement, writes = stage.maps, self._placement, not stage.shuffles
        if not (maps.idle and stage.needs_maps and placement.may_run(worker, writes)):
            return False
        if (index := placement.choose(maps, worker, writes)) is not None:
            self._tracker.start(maps, index, worker, Map(index))
        return index is not None

    def _give_reduce(self, stage: Stage, worker: Worker) -> bool:
        reduces, placement, idle = stage.reduces, self._placement, stage.reduces.idle
        # Fetching one partition ahead hides the wait, but near the end it would leave others idle.
        ahead = idle > 2 * worker.slots * len(self._pool.workers)
        if not (idle and worker.reduces < worker.slots + ahead and stage.serves_maps):
            return False
        if not placement.may_run(worker, writes=True):
            return False
        if (index := placement.choose(reduces, worker)) is not None:
            self._tracker.start(reduces, index, worker, Reduce(index))
        return index is not None

    def _backup_worker(
        self, stage: Stage, table: TaskTable, straggler: Attempt, spare: list[Worker]
    ) -> Worker | None:
        index, slow = straggler.id.index, straggler.worker
        if index in table.failures and table.failures[index].backups >= MAX_BACKUPS_PER_TASK:
            return None
        if table.runs_alone(index) or not self._placement.is_readable(table, index):
            return None
        writes = table is stage.writers
        able = [
            worker
            for worker in spare
            if worker is not slow
            and not (worker.doublings or any(each.alone for each in worker.attempts.values()))
            and worker.free_slots > 0
            and (table is stage.maps or worker.reduces < worker.slots)
            and self._placement.may_run(worker, writes)
        ]
        replicas = table.replicas[index].nodes
        return max(able, key=lambda w: (w.node != slow.node, w.node in replicas), default=None)
