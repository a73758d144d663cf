"""Leaving workers: their notices, the bundles that they hand over, and when they may go."""

from collections.abc import Iterable

from mapreduce.protocol.bundles import Bundle, HandOver
from mapreduce.protocol.control import Report
from mapreduce.protocol.work import TaskKind
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.master.workers import Attempt, StreamState, Worker

# Each takes room in the checkpoint.
MAX_BUNDLES = 4096


class Departures:
    def __init__(self, tracker: AttemptTracker) -> None:
        self._tracker, self._pool = tracker, tracker.pool
        self._at_notice: dict[str, tuple[Worker, list[Attempt], list[int]]] = {}
        """What each worker ran and held at its SIGTERM, whose cause may be known only later."""

    def observe(self, observation: Observation) -> None:
        for name in sorted(observation.leaving & self._pool.workers.keys()):
            self._pool.ask_to_leave(self._pool.workers[name])

    def charge_for_overuse(self, observation: Observation) -> None:
        """The kubelet also sends SIGTERM to a worker that used too much, and would do so again."""
        noticed = self._at_notice
        self._at_notice = {name: noticed[name] for name in noticed.keys() & observation.started}
        for name in sorted(observation.overused & noticed.keys()):
            worker, attempts, held = noticed[name]
            self._tracker.count_loss(worker, observation.gone[name], attempts, held)

    def take_report(self, worker: Worker, report: Report) -> None:
        if report.leaving and not worker.leaving:
            held = list(worker.map_outputs)
            self._at_notice[worker.name] = worker, list(worker.attempts.values()), held
            self._pool.ask_to_leave(worker)
        for attempt in report.given_back:
            if attempt in worker.attempts:
                self._tracker.stop(worker.attempts[attempt])
        for hand_over in report.hand_overs:
            self._take_bundle(worker, hand_over)

    def note_joined(self, worker: Worker) -> None:
        """A worker of an earlier release would wait for ever for map output that is in a bundle."""
        if not worker.reads_bundles:
            for name in list(self._pool.bundles):
                self._tracker.drop_bundle(name)

    def suspend(self) -> None:
        for worker in self._pool.workers.values():
            self._pool.ask_to_leave(worker)
            for attempt in list(worker.attempts.values()):
                self._tracker.stop(attempt)

    def finished(self) -> frozenset[str]:
        """The leaving workers that nothing needs, once what they did is in a stored checkpoint."""
        workers = self._pool.workers.values()
        leaving = [worker for worker in workers if worker.leaving]
        # Those that cannot reach the store hand over through one that can.
        needs_writers = not any(w.writes_output and not w.leaving for w in workers) and any(
            not w.writes_output and (w.map_outputs or w.attempts) for w in leaving
        )
        read_from = self._nodes_read_through_leaving_workers() if leaving else set()
        return frozenset(
            worker.name
            for worker in leaving
            if worker.connection is StreamState.READY
            and not (worker.attempts or worker.map_outputs)
            and not (worker.open_slots and worker.reads_bundles)
            and not (worker.writes_output and needs_writers)
            and worker.node not in read_from
        )

    def dismiss(self, names: Iterable[str]) -> None:
        for name in sorted(self.finished().intersection(names)):
            self._tracker.remove_worker(self._pool.workers[name], None)

    def _nodes_read_through_leaving_workers(self) -> set[str]:
        """Those with input of a running map task that no staying worker could serve."""
        if (stage := self._tracker.stage) is None:
            return set()
        served = {worker.node for worker in self._pool.ready() if not worker.leaving}
        inputs = (stage.maps.replicas[index] for index in stage.maps.running)
        return {
            node
            for replicas in inputs
            if replicas.served_by_workers and served.isdisjoint(replicas.nodes)
            for node in replicas.nodes
        }

    def _take_bundle(self, worker: Worker, hand_over: HandOver) -> None:
        stage, name = self._tracker.stage, hand_over.name
        if stage is None or name in stage.bundles or len(stage.bundles) >= MAX_BUNDLES:
            return
        holds_all = all(
            (attempt.stage, attempt.kind) == (stage.maps.stage, TaskKind.MAP)
            and worker.map_outputs.get(attempt.index) == attempt.number
            for attempt in hand_over.attempts
        )
        if holds_all and all(other.reads_bundles for other in self._pool.workers.values()):
            maps = sorted({attempt.index for attempt in hand_over.attempts})
            for index in maps:
                del worker.map_outputs[index]
            worker.handed_over += len(maps)
            stage.add_bundle(bundle := Bundle(stage.maps.stage, name, maps))
            self._pool.send_bundle(name, bundle)
