"""A seeded cluster in which everything goes wrong for a while, and then the job must end right."""

import math
import random
from collections import Counter

from mapreduce.protocol.work import Cause, Topology
from mapreduce.spec import JobSpec
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.master.worker_kinds import worker_name
from mapreduce_operator.service.driver import needs_master
from tests.simulation.job import ModelJob
from tests.simulation.leaving import Notices
from tests.simulation.operator_process import OperatorProcess
from tests.simulation.permits import RateLimitedCalls
from tests.simulation.slices import CALL_SECONDS, CostlyWork
from tests.simulation.workers import ModelWorker

STEP = 0.25
RECOVERY_LIMIT = 300
# Few enough that no task can be lost ten times, so the job has to succeed. Evictions are extra.
WORKER_FAULTS = 6


class ModelCluster:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now, self.worker_timeout = 1000.0, 3
        self.nodes = ["a", "b", "c"]
        self.writer_nodes = self.random.choice([self.nodes, self.nodes, ["b"]])
        self.slots = self.random.choice([1, 1, 2])
        self.job, self.costly = ModelJob(self), CostlyWork(seed)
        self.limited = RateLimitedCalls(seed)
        self.status, self.plans = JobStatus(), {}
        self.workers, self.pods, self.gone, self.names = {}, {}, {}, Counter()
        self.processes = [OperatorProcess(self)]
        self.api_away_until = self.resume_at = 0.0
        self.cut = None
        self.faults_end = self.now + self.random.uniform(5, 40)
        self.only_the_master_fails = self.random.random() < 0.15
        self.worker_faults = 0 if self.only_the_master_fails else WORKER_FAULTS
        self.evictions = 30 if self.worker_faults and self.random.random() < 0.15 else 0
        self.shortest_deadline = math.inf
        self.notices, self.leaving = Notices(self, seed), frozenset()

    @property
    def faulty(self):
        return self.now < self.faults_end

    def run(self):
        while self.status.phase != "Succeeded":
            self.step()
            if self.status.phase == "Failed" and not self.needs_master:
                self.retry()
        self.job.check_result(self.status)
        self.limited.check()
        is_disturbed = self.job.spec.retry or self.status.workers.lost or self.notices.given
        if self.only_the_master_fails and not is_disturbed:
            self.check_that_nothing_was_redone()

    @property
    def needs_master(self):
        return needs_master(self.job.spec, self.status)

    def step(self):
        self.now += STEP
        # One worker at a tenth of the speed may have to make every costly call.
        limit = RECOVERY_LIMIT + len(self.costly.calls) * CALL_SECONDS * 10
        assert self.now < self.faults_end + limit, f"no end: {self.status.message}"
        # A commit is short, and much depends on it.
        if self.faulty and self.random.random() < (0.5 if self.job.output.committing else 0.15):
            self.break_something()
        for worker in list(self.workers.values()):
            if self.evictions and worker.served and self.random.random() < 0.5:
                self.evictions -= 1
                self.end_worker(worker, "was evicted")
        self.notices.step()
        if self.job.spec.suspend and self.now > self.resume_at:
            self.edit(suspend=False)
        if not self.processes and self.needs_master:
            self.processes.append(OperatorProcess(self))
        for process in list(self.processes):
            process.step()
        for worker in list(self.workers.values()):
            if worker.awake:
                self.step_worker(worker)
        self.job.check_phase(self.status)

    def retry(self):
        """At once, or after workers that were out of touch have had time to do harm."""
        mended = self.job.mend(self.status)
        for _ in range(self.random.choice([0, 4, 60])):
            self.step()
        self.edit(**mended, retry=self.job.spec.retry + 1, activeDeadlineSeconds=None)

    def check_that_nothing_was_redone(self):
        assert set(self.costly.calls.values()) <= {1}, "a record was given to the function twice"
        if not self.job.spec.faults.backup_tasks:
            assert set(self.job.runs.values()) <= {1}, "a new master ran a task again"

    def step_worker(self, worker):
        stream = worker.stream
        if stream and (stream.process not in self.processes or self.now - stream.heard > 3):
            worker.stream = stream = None
        if stream is None and self.processes:
            worker.open(self.random.choice(self.processes))
        while stream and stream.to_worker and self.message_is_on_time():
            stream.heard = self.now
            worker.obey(stream.to_worker.popleft())
            if worker.name not in self.workers:
                return
        worker.work(STEP)
        if worker.stream:
            worker.stream.to_master.append(worker.report())

    def message_is_on_time(self):
        return not self.faulty or self.random.random() < 0.8

    def can_reach(self, worker, peer):
        return peer.awake and {worker.node, peer.node} != self.cut

    def observation(self):
        topology = Topology({"inputs[0]": self.nodes} if self.job.on_replicas else {})
        evicted = frozenset(name for name, how in self.gone.items() if how == "was evicted")
        leaving = frozenset(self.notices.deleted)
        return Observation(
            topology, frozenset(self.pods), gone=dict(self.gone), evicted=evicted, leaving=leaving
        )

    def provide(self, demand):
        self.leaving = demand.leaving | self.notices.deleted
        removed = set(demand.dismissed)
        for name in () if demand.count else sorted(self.pods):
            if name in self.workers and not (self.status.ended or name in removed):
                self.notices.give(self.workers[name], deleted=True)
            else:
                removed.add(name)
        for name in sorted(removed):
            self.pods.pop(name, None)
            self.gone.pop(name, None)
            # A pod on a node that is out of touch goes on running after it is deleted.
            if name in self.workers and self.workers[name].awake:
                self.workers.pop(name).stream = None
        short = len(self.pods.keys() - self.leaving) < demand.count or (
            demand.count and self.uncovered_nodes()
        )
        if short and self.random.random() < 0.5:
            name = worker_name(demand.epoch, self.names[demand.epoch], demand.kind)
            self.names[demand.epoch] += 1
            self.pods[name] = node = self.choose_node(demand)
            self.workers[name] = ModelWorker(self, name, node)

    def uncovered_nodes(self):
        writers = [] if self.writer_nodes == self.nodes else self.writer_nodes
        needed = self.nodes if self.job.on_replicas else writers
        staying = {node for name, node in self.pods.items() if name not in self.leaving}
        return [node for node in needed if node not in staying]

    def choose_node(self, demand):
        pods_on = Counter(self.pods.values())
        allowed = [node for node in self.nodes if node not in demand.avoided_nodes]
        return min(self.uncovered_nodes() or allowed, key=pods_on.__getitem__)

    def end_worker(self, worker, how):
        del self.workers[worker.name]
        worker.stream = None
        if how and self.pods.pop(worker.name, None):
            self.gone[worker.name] = how

    def edit(self, **changes):
        self.job.spec = JobSpec.model_validate(self.job.spec.to_manifest() | changes)

    def break_something(self):
        if self.worker_faults and self.workers and self.random.random() < 0.5:
            self.worker_faults -= 1
            self.break_worker(self.random.choice(list(self.workers.values())))
            return
        match self.random.randrange(4 if self.only_the_master_fails else 8):
            case 0:
                self.processes.clear()
            case 1 if self.processes:
                self.processes[0].stalled_until = self.now + self.random.uniform(1, 15)
            case 2:
                self.api_away_until = self.now + self.random.uniform(1, 10)
            case 3 if self.workers:
                max(self.workers.values(), key=self.directive_on_the_way).stream = None
            case 4 if len(self.processes) == 1 and self.needs_master:
                self.processes.append(OperatorProcess(self))
            case 5:
                self.edit(suspend=True)
                self.resume_at = self.now + self.random.uniform(0, 5)
            case 6:
                self.edit(workers={"count": self.random.randint(1, 6)})
            case 7:
                deadline = self.random.randint(1, 30)
                self.shortest_deadline = min(self.shortest_deadline, deadline)
                self.edit(activeDeadlineSeconds=deadline)

    def directive_on_the_way(self, worker):
        waiting = worker.stream.to_worker if worker.stream else ()
        return sum(len(directive.start) for directive in waiting) + self.random.random()

    def break_worker(self, worker):
        self.costly.damage_a_slice()
        self.notices.damage_a_bundle()
        match self.random.randrange(7):
            case 0:
                self.end_worker(worker, "ran out of memory")
            case 1:
                self.end_worker(worker, None)  # Its node died, and nobody says so.
            case 2:
                worker.frozen_until = self.now + self.random.uniform(1, 12)
            case 3:
                worker.speed = 0.1
            case 4 if worker.served:
                worker.damaged.add(self.random.choice(list(worker.served)))
            case 5 if self.cut is None:
                self.cut = set(self.random.sample(self.nodes, 2))
                self.worker_faults = min(self.worker_faults, 2)
            case 6:
                causes = [Cause.EXCEPTION, Cause.CRASH, Cause.TIMEOUT, Cause.INFRASTRUCTURE]
                self.job.next_outcome = self.random.choice([*causes, Cause.FATAL])
