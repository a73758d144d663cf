"""The job's current tasks, and every way that an attempt begins and ends."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from mapreduce.protocol.control import Finished, Running
from mapreduce.protocol.work import Assignment, AttemptId, Cause, Failure, Success, TaskKind, Work
from mapreduce.spec import Faults
from mapreduce_operator.api.history import Ending
from mapreduce_operator.master.failure_policy import charge_failure, charge_loss, check_losses
from mapreduce_operator.master.history_recorder import HistoryRecorder
from mapreduce_operator.master.node_health import NodeHealth
from mapreduce_operator.master.out_of_memory import MemoryBounds, charge_out_of_memory
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_table import TaskTable
from mapreduce_operator.master.workers import Attempt, StreamState, Worker, WorkerPool


class AttemptTracker:
    """Holds either a stage's map and reduce tasks, or one control task: plan, seal or clean up."""

    def __init__(
        self,
        pool: WorkerPool,
        health: NodeHealth,
        recorder: HistoryRecorder,
        faults: Faults,
        check: Callable[[Success], None],
        memory: Callable[[], MemoryBounds],
    ) -> None:
        self.pool, self.health, self.recorder = pool, health, recorder
        self._faults, self._check, self._memory = faults, check, memory
        self.clock = 0.0
        """Seconds for which this master has been awake."""
        self.tables: dict[TaskKind, TaskTable] = {}
        self.stage: Stage | None = None
        self.control_result: Success | None = None
        self.freed_tasks = False
        """Some task became idle, so every worker is worth another look."""
        self.divided: dict[Attempt, int] = {}
        """The attempts that want helpers, and how many."""
        self.out_of_memory: Collection[str] = ()
        """The workers that died of that."""
        self._lost_work: Counter[str] = Counter()
        """How often each task's output, or what it had fetched, was lost since any task last
        finished for the first time. That is seldom the task's fault, so progress clears it."""

    def clear(self) -> None:
        for attempt in list(self.attempts()):
            self.stop(attempt)
        for worker in self.pool.workers.values():
            worker.map_outputs.clear()
            worker.no_local_task_since = None
        for name in list(self.pool.bundles):
            self.pool.send_bundle(name, None)
        self.tables, self.stage, self.control_result = {}, None, None
        self._lost_work.clear()
        self.freed_tasks = True

    def open_control_task(self, stage: int, kind: TaskKind) -> None:
        self.tables = {kind: TaskTable(stage, kind, 1)}

    def open_stage(self, stage: Stage) -> None:
        self.stage, self.tables = stage, {TaskKind.MAP: stage.maps, TaskKind.REDUCE: stage.reduces}
        for index, winner in enumerate(stage.maps.winners if stage.serves_maps else ()):
            # From a checkpoint, which has no attempt numbers.
            if winner is not None and index not in stage.bundle_of:
                self.pool.workers[winner].map_outputs[index] = -1
        for name, bundle in stage.bundles.items():
            self.pool.send_bundle(name, bundle)

    @property
    def any_running(self) -> bool:
        for table in self.tables.values():  # noqa: SIM110  Every message asks, and `any` is slower.
            if table.running:
                return True
        return False

    def attempts(self) -> Iterator[Attempt]:
        for table in self.tables.values():
            yield from table.attempts()

    def start(self, table: TaskTable, index: int, worker: Worker, work: Work) -> None:
        attempt = self._begin(table, table.next_attempt(index), worker)
        if attempt.backup:
            table.backups += 1
            table.failures_of(index).backups += 1
        crashed = index in table.failures and table.failures[index].crashed
        self.pool.directive_for(worker).start.append(
            Assignment(attempt.id, work, crashed, attempt.alone)
        )

    def stop(self, attempt: Attempt, ending: Ending = Ending.STOPPED) -> None:
        self._end(attempt, ending)
        self.pool.directive_for(attempt.worker).discard.append(attempt.id)
        if attempt.worker.connection is StreamState.CATCHING_UP:
            attempt.worker.repeated.add(attempt.id)  # So that its result is not adopted after all.

    def note_running(self, worker: Worker, running: Running) -> None:
        attempt = self._find(worker, running.attempt)
        if attempt is None:
            return
        if not running.fetching:
            attempt.assigned_at = self.recorder.now - running.seconds
        if attempt.fetching != running.fetching:
            attempt.fetching = running.fetching
            worker.count_attempts()
        attempt.fraction, attempt.fetched_bytes = running.fraction, running.fetched_bytes
        attempt.replayed, attempt.is_divided = running.replayed, running.helpers is not None
        # An ordinary worker would run out of memory on what a larger one lent it.
        if running.helpers and not worker.doublings:
            self.divided[attempt] = running.helpers
        elif self.divided:
            self.divided.pop(attempt, None)
        attempt.began = self.clock - running.seconds
        waits_for_maps = running.fetching and self.stage is not None and not self.stage.maps.done
        advanced = self.clock - (0 if waits_for_maps else running.stalled_seconds)
        attempt.advanced = max(attempt.advanced, advanced) if running.fetching else advanced

    def finish(self, worker: Worker, finished: Finished) -> None:
        result = finished.result
        if self._table_of(finished.attempt) is None:
            # Left with the worker: the decision that closed its task may yet die with this master.
            return
        if isinstance(result, Success) and self._is_of_earlier_pass(result):
            if attempt := self._find(worker, finished.attempt):
                self.stop(attempt)
            return
        if isinstance(result, Success) and self._confirm_winner(worker, finished, result):
            return
        attempt = self._find(worker, finished.attempt)
        if attempt is None:
            return
        attempt.assigned_at = self.recorder.now - finished.seconds
        if isinstance(result, Success):
            self._succeed(attempt, result, finished.seconds)
        else:
            self._fail(attempt, result)

    def catch_up(self, worker: Worker) -> None:
        """The worker has repeated all it knows. Whatever it left out, it does not have."""
        for attempt in list(worker.attempts.values()):
            if attempt.id not in worker.repeated:
                self._end(attempt, Ending.STOPPED)
        for index in list(worker.map_outputs):
            if self._output_id(worker, index) not in worker.repeated:
                self._lose_output(worker, index)
        worker.repeated.clear()
        worker.connection = StreamState.READY
        self.freed_tasks = True

    def remove_worker(self, worker: Worker, why_lost: str | None, *, evicted: bool = False) -> None:
        """`why_lost` is None when the master itself lets the worker go, which costs nothing."""
        self.pool.dismiss(worker.name)
        attempts, held = list(worker.attempts.values()), list(worker.map_outputs)
        for attempt in attempts:
            self._end(attempt, Ending.LOST if why_lost else Ending.STOPPED)
        for index in held:
            self._lose_output(worker, index)
        self.freed_tasks = True
        if worker.leaving:
            self._announce_departure(worker, why_lost, len(held))
        elif why_lost is not None:
            self.count_loss(worker, why_lost, attempts, held, evicted=evicted)

    def count_loss(
        self,
        worker: Worker,
        why: str,
        attempts: list[Attempt],
        held: list[int],
        *,
        evicted: bool = False,
    ) -> None:
        attempts = [attempt for attempt in attempts if self._table_of(attempt.id)]
        message = f"worker {worker.name} on {worker.node} {why}"
        self.recorder.workers_lost += 1
        self.recorder.record_failure(worker, "worker-lost", message, attempts)
        self.recorder.announce("WorkerLost", message, warning=True)
        running = [attempt.id for attempt in attempts if not attempt.fetching]
        for task in running:
            self.tables[task.kind].failed += 1
        if evicted:
            return
        if running and worker.name in self.out_of_memory:
            for attempt in attempts:
                if not attempt.fetching:
                    self._charge_memory(attempt, message)
            return
        if running:
            self.health.failed(worker.node, running[0])
        for task in running:
            charge_loss(self.tables[task.kind].failures_of(task.index), task.task_name, message)
        undone = [attempt.id for attempt in attempts if attempt.fetching]
        if self.stage is not None and self.stage.needs_maps:
            undone += [self.stage.maps.next_attempt(n) for n in held if n < self.stage.maps.total]
        for task in undone:
            self._charge_lost_work(task.task_name, message)

    def drop_bundle(self, name: str) -> None:
        assert self.stage is not None
        self.stage.lose_bundle(name)
        self.pool.send_bundle(name, None)
        self.freed_tasks = True

    def _announce_departure(self, worker: Worker, why_lost: str | None, unsaved: int) -> None:
        if worker.handed_over or (why_lost and unsaved):
            total = worker.handed_over + unsaved
            message = (
                f"worker {worker.name} on {worker.node} left, and handed over the output of "
                f"{worker.handed_over} of its {total} map tasks"
            )
            self.recorder.announce("WorkerLeft", message, warning=bool(unsaved))

    def _table_of(self, attempt: AttemptId) -> TaskTable | None:
        table = self.tables.get(attempt.kind)
        current = table is not None and table.stage == attempt.stage and attempt.index < table.total
        return table if current else None

    def _is_of_earlier_pass(self, success: Success) -> bool:
        return success.is_first_pass and self.stage is not None and self.stage.serves_maps

    def _find(self, worker: Worker, attempt: AttemptId) -> Attempt | None:
        """The attempt, adopted if a worker that is catching up knows more than this master."""
        if worker.connection is not StreamState.CATCHING_UP or attempt in worker.repeated:
            return worker.attempts.get(attempt)
        worker.repeated.add(attempt)
        if attempt in worker.attempts:
            return worker.attempts[attempt]
        table = self._table_of(attempt)
        if table is not None and table.winners[attempt.index] is None:
            return self._begin(table, attempt, worker)
        if table is not None:
            table.note(attempt)
        self.pool.directive_for(worker).discard.append(attempt)
        return None

    def _confirm_winner(self, worker: Worker, finished: Finished, success: Success) -> bool:
        attempt, table = finished.attempt, self.tables[finished.attempt.kind]
        if (
            worker.connection is not StreamState.CATCHING_UP
            or table.winners[attempt.index] != worker.name
        ):
            return False
        table.note(attempt)
        worker.repeated.add(attempt)
        stage = self.stage
        if not (stage and table is stage.maps and attempt.index in stage.bundle_of):
            self._keep(table, attempt, worker, success, finished.seconds)
        return True

    def _begin(self, table: TaskTable, identity: AttemptId, worker: Worker) -> Attempt:
        attempt = Attempt(identity, worker, self.recorder.now, self.clock, self.clock)
        attempt.backup = identity.index in table.running
        attempt.fetching = table.kind is TaskKind.REDUCE
        if worker.doublings:  # The last master may not have stored why the task is there.
            past = table.failures_of(identity.index)
            past.out_of_memory = past.out_of_memory or 1
            past.doublings = max(past.doublings, worker.doublings)
            table.update_alone(identity.index)
        attempt.alone = table.runs_alone(identity.index)
        table.begin(attempt)
        return attempt

    def _end(self, attempt: Attempt, ending: Ending) -> None:
        table, index = self.tables[attempt.id.kind], attempt.id.index
        table.end(attempt)
        self.divided.pop(attempt, None)
        if not attempt.fetching or ending is not Ending.STOPPED:
            self.recorder.record_span(attempt, ending)
        self.freed_tasks |= table.is_idle(index)

    def _succeed(self, attempt: Attempt, success: Success, seconds: float) -> None:
        table, index, stage = self.tables[attempt.id.kind], attempt.id.index, self.stage
        self.recorder.record_bytes(success.counts)
        if stage is not None and table is stage.reduces and not stage.agrees(success.digest):
            if not stage.is_current(success.digest):
                self.stop(attempt)
                return
            stage.reopen_reduces()
            self.freed_tasks = True
            self.recorder.announce(
                "MapOutputChanged",
                "a map task ran again with other output, so finished reduce tasks run again",
            )
        if not table.counted[index]:
            self._check(success)
            self._lost_work.clear()
        table.complete(index, attempt.worker.name, success)
        self._end(attempt, Ending.WON)
        for loser in list(table.running.get(index, ())):
            self.stop(loser)
        for node in self.health.succeeded(attempt.worker.node, attempt.id, self.clock):
            message = f"tasks fail on {node} and succeed elsewhere, so it gets none for a while"
            self.recorder.announce("NodeAvoided", message, warning=True)
        if stage is not None and table is stage.reduces:
            stage.reduced_digest = success.digest
        self._keep(table, attempt.id, attempt.worker, success, seconds)

    def _keep(
        self, table: TaskTable, attempt: AttemptId, worker: Worker, success: Success, seconds: float
    ) -> None:
        stage = self.stage
        if stage is None:
            self.control_result = success
            return
        stage.last_skipped = success.last_skipped or stage.last_skipped
        if table is stage.reduces:
            size = success.counts.shuffled_bytes if success.counts else 0
            table.timings.append((seconds, size))
            self.recorder.record_partition(attempt.index, size)
        else:
            table.timings.append((seconds, stage.split_bytes[attempt.index]))
            if stage.serves_maps:
                stage.serve(attempt.index, success.digest)
                worker.map_outputs[attempt.index] = attempt.number
                self.pool.directive_for(worker).serve.append(attempt)
                for index, kinds in success.key_types.items():
                    stage.key_types.setdefault(index, set()).update(kinds[:16])

    def _fail(self, attempt: Attempt, failure: Failure) -> None:
        table, index, worker = self.tables[attempt.id.kind], attempt.id.index, attempt.worker
        self.stop(attempt, Ending.FAILED)
        if failure.cause is Cause.OUTPUT_OWNED and failure.owner is not None:
            return
        table.failed += 1
        task, past = attempt.id.task_name, table.failures_of(index)
        self.recorder.record_failure(
            worker, failure.cause, failure.message, [attempt], failure.log_tail
        )
        if failure.damaged_map is not None:
            self._discard_damaged(failure.damaged_map, failure.message)
            return
        if failure.out_of_memory:
            self._charge_memory(attempt, failure.message)
            return
        if failure.cause is not Cause.FATAL:
            past.nodes.add(worker.node)
            self.health.failed(worker.node, attempt.id)
        if table.is_idle(index) and not table.runs_alone(index):
            table.reruns[index] = None
        charge_failure(past, task, failure, self._faults, self.clock)

    def _charge_memory(self, attempt: Attempt, why: str) -> None:
        table, index = self.tables[attempt.id.kind], attempt.id.index
        past = table.failures_of(index)
        past.nodes.add(attempt.worker.node)
        charge_out_of_memory(past, attempt, self._memory(), why)
        table.update_alone(index)

    def _discard_damaged(self, index: int, message: str) -> None:
        """The loss is the map task's, not that of the reduce task that noticed."""
        if self.stage and (bundle := self.stage.bundle_of.get(index)):
            self.drop_bundle(bundle.name)
        for holder in self.pool.workers.values():
            if index in holder.map_outputs:
                output = self._output_id(holder, index)
                self.pool.directive_for(holder).discard.append(output)
                self._lose_output(holder, index)
                self._charge_lost_work(output.task_name, message)

    def _output_id(self, holder: Worker, index: int) -> AttemptId:
        return AttemptId(
            self.tables[TaskKind.MAP].stage, TaskKind.MAP, index, holder.map_outputs[index]
        )

    def _lose_output(self, worker: Worker, index: int) -> None:
        assert self.stage is not None
        del worker.map_outputs[index]
        self.stage.lose_output(index)
        self.freed_tasks = True

    def _charge_lost_work(self, task: str, why: str) -> None:
        self._lost_work[task] += 1
        check_losses(self._lost_work[task], task, why)
