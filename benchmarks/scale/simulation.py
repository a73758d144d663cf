"""Drives the real master with simulated workers on a simulated clock, and times only the master.

Every message is encoded and decoded as it would be for gRPC, on the master's time. Workers send a
heartbeat each second, and a status is made every ten.
"""

import heapq
import itertools
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from msgspec import msgpack

from benchmarks.scale.simulated_job import SimulatedJob
from mapreduce.protocol.control import Finished, Hello, Report, Running
from mapreduce.protocol.work import (
    Assignment,
    AttemptId,
    Cause,
    Failure,
    Map,
    Reduce,
    Topology,
    Work,
)
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.master import INTERVAL, Master
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.master.status_builder import Snapshot

PER_HEARTBEAT = 4
PER_STATUS = 40
FAILURE_RATE = 0.001

_decode = msgpack.Decoder(Report).decode


@dataclass(eq=False)
class SimulatedWorker:
    name: str
    node: str
    attempts: dict[AttemptId, Assignment] = field(default_factory=dict)
    fetching: set[AttemptId] = field(default_factory=set)
    results: dict[AttemptId, Work] = field(default_factory=dict)

    def running(self) -> list[Running]:
        return [Running(attempt, attempt in self.fetching) for attempt in self.attempts]


class Simulation:
    def __init__(self, job: SimulatedJob) -> None:
        self.job, self.now = job, 1e9
        self.master_seconds = self.longest_event = 0.0
        self.completions = self.maps_started = 0
        self._random = random.Random(0)
        self._names = itertools.count()
        self._workers: dict[str, SimulatedWorker] = {}
        self._due: list[tuple[float, int, SimulatedWorker, AttemptId]] = []
        self._order, self._intervals = itertools.count(), 0
        for node in range(job.workers):
            self._add_worker(job.node(node))
        self.start_master(None, {})

    def start_master(self, status: JobStatus | None, plans: Mapping[str, bytes]) -> None:
        with self._timed():
            self.master = Master(self.job.spec, status, plans, self.now)
        self.store()
        self._observe()
        for worker in self._workers.values():
            self._join(worker)

    def run_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._next_interval()

    def replace_workers(self, count: int) -> None:
        doomed = self._random.sample(sorted(self._workers), count)
        replacements = [self._add_worker(self._workers.pop(name).node) for name in doomed]
        self._observe()
        for worker in replacements:
            self._join(worker)

    def store(self) -> Snapshot:
        with self._timed():
            snapshot = self.master.snapshot(self.now)
            snapshot.status.model_dump_json()
            self.master.take_announcements(snapshot)
            self.master.stored(snapshot, self.now)
        self._deliver()
        self.status = snapshot.status
        return snapshot

    def _add_worker(self, node: str) -> SimulatedWorker:
        worker = SimulatedWorker(f"1-{next(self._names)}", node)
        self._workers[worker.name] = worker
        return worker

    def _observe(self) -> None:
        with self._timed():
            self.master.observe(Observation(Topology(), frozenset(self._workers)), self.now)
        self._deliver()

    def _join(self, worker: SimulatedWorker) -> None:
        with self._timed():
            self.master.join(Hello(worker.name, worker.node, worker.name, 1, True), self.now)
        self._report(worker, [self._success(*result) for result in worker.results.items()])

    def _next_interval(self) -> None:
        self.now, self._intervals = self.now + INTERVAL, self._intervals + 1
        while self._due and self._due[0][0] <= self.now:
            _, _, worker, attempt = heapq.heappop(self._due)
            if attempt in worker.attempts and worker.name in self._workers:
                self._finish(worker, worker.attempts.pop(attempt))
        stage = self.master.job.stage
        turn = self._intervals % PER_HEARTBEAT
        for worker in list(self._workers.values())[turn::PER_HEARTBEAT]:
            if stage and stage.maps.done and worker.fetching and not self._is_busy(worker):
                self._schedule(worker, worker.fetching.pop())
            self._report(worker, [])
        with self._timed():
            self.master.decide(self.now)
        self._deliver()
        if self.master.must_store or self._intervals % PER_STATUS == 0:
            self.store()

    def _is_busy(self, worker: SimulatedWorker) -> bool:
        return len(worker.attempts) > len(worker.fetching)

    def _finish(self, worker: SimulatedWorker, assignment: Assignment) -> None:
        attempt, work = assignment.attempt, assignment.work
        if isinstance(work, Map) and not attempt.number and self._random.random() < FAILURE_RATE:
            noise = self._random.randbytes(4000).hex()
            finished = Finished(attempt, Failure(Cause.EXCEPTION, noise, noise), 1.0)
        else:
            finished, worker.results[attempt] = self._success(attempt, work), work
            self.completions += isinstance(work, Map | Reduce)
        self._report(worker, [finished])

    def _success(self, attempt: AttemptId, work: Work) -> Finished:
        return Finished(attempt, self.job.result(work), 1.0)

    def _report(self, worker: SimulatedWorker, finished: list[Finished]) -> None:
        message = msgpack.encode(Report(worker.running(), finished))
        with self._timed():
            self.master.report(worker.name, _decode(message), self.now)
        self._deliver()

    def _deliver(self) -> None:
        with self._timed():
            outgoing = self.master.take_directives()
            for directive in outgoing.values():
                msgpack.encode(directive)
        for name, directive in outgoing.items():
            if (worker := self._workers.get(name)) is None:
                continue
            for attempt in directive.discard:
                worker.attempts.pop(attempt, None)
                worker.results.pop(attempt, None)
                worker.fetching.discard(attempt)
            for assignment in directive.start:
                worker.attempts[assignment.attempt] = assignment
                self.maps_started += isinstance(assignment.work, Map)
                if isinstance(assignment.work, Reduce):
                    worker.fetching.add(assignment.attempt)
                else:
                    self._schedule(worker, assignment.attempt)

    def _schedule(self, worker: SimulatedWorker, attempt: AttemptId) -> None:
        end = self.now + self._random.uniform(0.5, 1.5)
        heapq.heappush(self._due, (end, next(self._order), worker, attempt))

    @contextmanager
    def _timed(self) -> Iterator[None]:
        start = time.process_time()
        yield
        seconds = time.process_time() - start
        self.master_seconds += seconds
        self.longest_event = max(self.longest_event, seconds)
