"""The tasks in play, and every way that an attempt begins and ends."""

from collections import Counter
from collections.abc import Callable, Iterator

from mapreduce.protocol.control import Finished, Running
from mapreduce.protocol.work import (
    Assignment,
    AttemptId,
    Cause,
    Counts,
    Failure,
    Map,
    Reduce,
    Success,
    TaskKind,
    Work,
)
from mapreduce.spec import Faults
from mapreduce_operator.api.history import Ending
from mapreduce_operator.master.history_recorder import Journal
from mapreduce_operator.master.node_health import NodeHealth
from mapreduce_operator.master.retries import charge_failure, charge_loss, check_losses
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_state import TaskTable
from mapreduce_operator.master.workers import Attempt, Link, Roster, Worker


class Board:
    """Holds either a stage's map and reduce tasks, or one chore such as planning or sealing."""

    def __init__(
        self,
        roster: Roster,
        health: NodeHealth,
        journal: Journal,
        faults: Faults,
        check: Callable[[Success], None],
    ) -> None:
        self._roster, self._health, self._journal = roster, health, journal
        self._faults, self._check = faults, check
        self.clock = 0.0
        """Seconds for which this master has been awake."""
        self.tables: dict[TaskKind, TaskTable] = {}
        self.stage: Stage | None = None
        self.chore_result: Success | None = None
        self.freed_tasks = False
        """Some task became idle, so every worker is worth another look."""
        self._undone: Counter[str] = Counter()
        """How often each task's output, or what it had fetched, was lost since any task last
        finished for the first time. That is seldom the task's fault, so progress clears it."""

    def clear(self) -> None:
        for attempt in list(self.attempts()):
            self.stop(attempt)
        for worker in self._roster.workers.values():
            worker.held.clear()
            worker.starved_since = None
        self.tables, self.stage, self.chore_result = {}, None, None
        self._undone.clear()
        self.freed_tasks = True

    def open_chore(self, stage: int, kind: TaskKind) -> None:
        self.clear()
        self.tables = {kind: TaskTable(stage, kind, 1)}

    def open_stage(self, stage: Stage) -> None:
        self.clear()
        self.stage = stage
        self.tables = {TaskKind.MAP: stage.maps, TaskKind.REDUCE: stage.reduces}

    def attempts(self) -> Iterator[Attempt]:
        for table in self.tables.values():
            yield from table.attempts()

    def start(
        self, table: TaskTable, index: int, worker: Worker, chore: Work | None = None
    ) -> None:
        attempt = self._begin(table, table.next_attempt(index), worker)
        if attempt.backup:
            table.backups += 1
            table.trouble(index).backups += 1
        work = chore or (Map(index) if table.kind is TaskKind.MAP else Reduce(index))
        crashed = index in table.troubles and table.troubles[index].crashed
        self._roster.orders_for(worker).start.append(Assignment(attempt.id, work, crashed))

    def stop(self, attempt: Attempt) -> None:
        self._end(attempt, Ending.STOPPED)
        self._roster.orders_for(attempt.worker).discard.append(attempt.id)

    def note_progress(self, worker: Worker, running: Running) -> None:
        attempt = self._find(worker, running.attempt)
        if attempt is None:
            return
        if not running.fetching:
            attempt.assigned_at = self._journal.now - running.seconds
        attempt.fetching, attempt.fraction = running.fetching, running.fraction
        attempt.fetched_bytes = running.fetched_bytes
        attempt.began = self.clock - running.seconds
        waits_for_maps = running.fetching and self.stage is not None and not self.stage.maps.done
        if waits_for_maps or not running.fetching:
            attempt.advanced = self.clock - (0 if waits_for_maps else running.stalled_seconds)
        else:
            attempt.advanced = max(attempt.advanced, self.clock - running.stalled_seconds)

    def finish(self, worker: Worker, finished: Finished) -> None:
        outcome = finished.outcome
        if self._table_of(finished.attempt) is None:
            # Left with the worker: the decision that ended its phase may yet die with this master.
            return
        if isinstance(outcome, Success) and self._confirm_winner(worker, finished, outcome):
            return
        attempt = self._find(worker, finished.attempt)
        if attempt is None:
            return
        attempt.assigned_at = self._journal.now - finished.seconds
        if isinstance(outcome, Success):
            self._succeed(attempt, outcome, finished.seconds)
        else:
            self._fail(attempt, outcome)

    def catch_up(self, worker: Worker) -> None:
        """The worker has repeated all it knows. Whatever it left out, it does not have."""
        for attempt in list(worker.attempts.values()):
            if attempt.id not in worker.repeated:
                self._end(attempt, Ending.STOPPED)
        if self.stage is not None:
            maps = self.stage.maps
            for index, number in list(worker.held.items()):
                if AttemptId(maps.stage, maps.kind, index, number) not in worker.repeated:
                    self._lose_output(worker, index)
        worker.repeated.clear()
        worker.link = Link.READY
        self.freed_tasks = True

    def remove_worker(self, worker: Worker, why_lost: str | None, *, evicted: bool = False) -> None:
        """`why_lost` is None when the master itself lets the worker go, which costs nothing."""
        self._roster.dismiss(worker.name)
        attempts, held = list(worker.attempts.values()), list(worker.held)
        for attempt in attempts:
            self._end(attempt, Ending.LOST if why_lost else Ending.STOPPED)
        for index in held:
            self._lose_output(worker, index)
        self.freed_tasks = True
        if why_lost is None:
            return
        message = f"worker {worker.name} on {worker.node} {why_lost}"
        self._journal.workers_lost += 1
        self._journal.record_failure(worker, "worker-lost", message, attempts)
        self._journal.announce("WorkerLost", message, warning=True)
        running = [attempt.id for attempt in attempts if not attempt.fetching]
        for task in running:
            self.tables[task.kind].failed += 1
        if evicted:
            return
        if running:
            self._health.failed(worker.node, running[0])
        for task in running:
            charge_loss(self.tables[task.kind].trouble(task.index), task.task_name, message)
        undone = [attempt.id for attempt in attempts if attempt.fetching]
        if self.stage is not None and self.stage.needs_maps:
            undone += [self.stage.maps.next_attempt(index) for index in held]
        for task in undone:
            self._charge_undone(task.task_name, message)

    def _table_of(self, attempt: AttemptId) -> TaskTable | None:
        table = self.tables.get(attempt.kind)
        in_play = table is not None and table.stage == attempt.stage and attempt.index < table.total
        return table if in_play else None

    def _find(self, worker: Worker, attempt: AttemptId) -> Attempt | None:
        """The attempt, adopted if a worker that is catching up knows more than this master."""
        if worker.link is not Link.CATCHING_UP or attempt in worker.repeated:
            return worker.attempts.get(attempt)
        worker.repeated.add(attempt)
        if attempt in worker.attempts:
            return worker.attempts[attempt]
        table = self._table_of(attempt)
        if table is not None and table.winners[attempt.index] is None:
            return self._begin(table, attempt, worker)
        if table is not None:
            table.note(attempt)
        self._roster.orders_for(worker).discard.append(attempt)
        return None

    def _confirm_winner(self, worker: Worker, finished: Finished, success: Success) -> bool:
        attempt, table = finished.attempt, self.tables[finished.attempt.kind]
        if worker.link is not Link.CATCHING_UP or table.winners[attempt.index] != worker.name:
            return False
        table.note(attempt)
        worker.repeated.add(attempt)
        self._keep(table, attempt, worker, success, finished.seconds)
        return True

    def _begin(self, table: TaskTable, identity: AttemptId, worker: Worker) -> Attempt:
        attempt = Attempt(identity, worker, self._journal.now, self.clock, self.clock)
        attempt.backup = identity.index in table.running
        attempt.fetching = table.kind is TaskKind.REDUCE
        table.begin(attempt)
        return attempt

    def _end(self, attempt: Attempt, ending: Ending) -> None:
        table, index = self.tables[attempt.id.kind], attempt.id.index
        table.end(attempt)
        if not attempt.fetching or ending is not Ending.STOPPED:
            self._journal.record_span(attempt, ending)
        if table.is_idle(index):
            table.requeue(index)
            self.freed_tasks = True

    def _succeed(self, attempt: Attempt, success: Success, seconds: float) -> None:
        table, index, stage = self.tables[attempt.id.kind], attempt.id.index, self.stage
        self._journal.record_bytes(success.counts or Counts())
        if stage is not None and table is stage.reduces and not stage.agrees(success.digest):
            if not stage.is_current(success.digest):
                self.stop(attempt)
                return
            stage.reopen_reduces()
            self.freed_tasks = True
            self._journal.announce(
                "MapOutputChanged",
                "a map task ran again with other output, so finished reduce tasks run again",
            )
        if not table.counted[index]:
            self._check(success)
            self._undone.clear()
        table.complete(index, attempt.worker.name, success)
        self._end(attempt, Ending.WON)
        for rival in list(table.running.get(index, ())):
            self.stop(rival)
        for node in self._health.succeeded(attempt.worker.node, attempt.id, self.clock):
            message = f"tasks fail on {node} and succeed elsewhere, so it gets none for a while"
            self._journal.announce("NodeAvoided", message, warning=True)
        if stage is not None and table is stage.reduces:
            stage.reduced_digest = success.digest
        self._keep(table, attempt.id, attempt.worker, success, seconds)

    def _keep(
        self, table: TaskTable, attempt: AttemptId, worker: Worker, success: Success, seconds: float
    ) -> None:
        stage = self.stage
        if stage is None:
            self.chore_result = success
            return
        stage.last_skipped = success.last_skipped or stage.last_skipped
        if table is stage.reduces:
            size = success.counts.shuffled_bytes if success.counts else 0
            table.timings.append((seconds, size))
            self._journal.record_partition(attempt.index, size)
        else:
            table.timings.append((seconds, stage.split_bytes[attempt.index]))
            if stage.shuffles:
                stage.serve(attempt.index, success.digest)
                worker.held[attempt.index] = attempt.number
                self._roster.orders_for(worker).serve.append(attempt)
                for position, kinds in success.key_types.items():
                    stage.key_types.setdefault(position, set()).update(kinds[:16])

    def _fail(self, attempt: Attempt, failure: Failure) -> None:
        table, index, worker = self.tables[attempt.id.kind], attempt.id.index, attempt.worker
        self._end(attempt, Ending.FAILED)
        self._roster.orders_for(worker).discard.append(attempt.id)
        if failure.cause is Cause.OUTPUT_OWNED and failure.owner is not None:
            return
        table.failed += 1
        task, trouble = attempt.id.task_name, table.trouble(index)
        self._journal.record_failure(
            worker, failure.cause, failure.message, [attempt], failure.log_tail
        )
        if failure.damaged_map is not None:
            self._discard_damaged(failure.damaged_map, failure.message)
            return
        if failure.cause is not Cause.FATAL:
            trouble.nodes.add(worker.node)
            self._health.failed(worker.node, attempt.id)
        if table.is_idle(index):
            table.retries[index] = None
        charge_failure(trouble, task, failure, self._faults, self.clock)

    def _discard_damaged(self, index: int, message: str) -> None:
        """The loss is the map task's, not that of the reduce task that noticed."""
        for holder in self._roster.workers.values():
            if index in holder.held:
                maps = self.tables[TaskKind.MAP]
                output = AttemptId(maps.stage, maps.kind, index, holder.held[index])
                self._roster.orders_for(holder).discard.append(output)
                self._lose_output(holder, index)
                self._charge_undone(output.task_name, message)

    def _lose_output(self, worker: Worker, index: int) -> None:
        assert self.stage is not None
        del worker.held[index]
        self.stage.lose_output(index)
        self.freed_tasks = True

    def _charge_undone(self, task: str, why: str) -> None:
        self._undone[task] += 1
        check_losses(self._undone[task], task, why)
