"""A model of a worker: it obeys the protocol as the agent does, and its tasks only take time."""

import json
from collections import Counter, deque
from dataclasses import dataclass, field

from mapreduce.protocol.control import Finished, Hello, Report, Running
from mapreduce.protocol.work import Assignment, Cause, Failure, Reduce, Success
from tests.simulation.leaving import ModelDeparture
from tests.simulation.permits import ModelCaller
from tests.simulation.slices import DividedTask, ModelHelper


@dataclass(eq=False)
class Stream:
    """Ordered, slow at times, and able to break with messages still inside."""

    process: object
    worker: "ModelWorker"
    to_master: deque = field(default_factory=deque)
    to_worker: deque = field(default_factory=deque)
    heard: float = 0.0
    greeted: bool = False


@dataclass
class Task:
    assignment: Assignment
    needs: float
    fetching: bool
    retry: int
    is_first_pass: bool
    spent: float = 0.0
    has_slot: bool = False
    fetched: dict = field(default_factory=dict)
    silence: dict = field(default_factory=dict)
    divided: DividedTask | None = None


class ModelWorker:
    def __init__(self, cluster, name, node):
        self.open_slots = 0
        self.cluster, self.name, self.node = cluster, name, node
        self.slots, self.speed = cluster.slots, 1.0
        self.frozen_until = 0.0
        self.stream, self.job_update, self.highest_epoch = None, None, 0
        self.peers, self.tasks, self.results, self.served = set(), {}, {}, {}
        self.damaged, self.unreported = set(), []
        self.help, self.helpers = [], []
        self.caller = ModelCaller(cluster.limited)
        self.departure, self.bundles = ModelDeparture(self), {}

    @property
    def awake(self):
        return self.cluster.now >= self.frozen_until

    def open(self, process):
        self.stream = Stream(process, self, heard=self.cluster.now)
        writes = self.node in self.cluster.writer_nodes
        hello = Hello(self.name, self.node, self.name, self.slots, writes, self.highest_epoch, True)
        self.stream.to_master.append(hello)
        self.caller.relay.begin_stream()
        self.unreported = list(self.results.values())

    def obey(self, directive):
        if directive.dismissed:
            self.cluster.end_worker(self, "exited")
            return
        if directive.job_update:
            self.job_update = directive.job_update
            self.highest_epoch = max(self.highest_epoch, directive.job_update.epoch)
            for attempt in [*self.tasks, *self.results]:
                if attempt.stage != directive.job_update.stage:
                    self.discard(attempt)
        for grant in directive.grants:
            self.caller.relay.deliver(grant, self.cluster.now)
        if directive.end_slots:
            self.open_slots = 0
        if not self.stream.greeted:
            self.stream.greeted, self.peers, self.bundles = True, set(), {}
        self.bundles |= directive.bundles
        self.peers |= {peer.worker for peer in directive.peers_joined}
        self.peers -= set(directive.peers_left)
        for attempt in directive.discard:
            self.discard(attempt)
        for attempt in directive.serve:
            if attempt in self.results:
                self.served[attempt] = self.results[attempt].result.digest
        if directive.help is not None:
            assert len(directive.help) <= self.slots, "more helpers than slots"
            self.help = directive.help
        for start in directive.start:
            if self.departure.leaving:
                self.departure.given_back.append(start.attempt)
            elif start.attempt not in directive.discard:
                # A new master may give a number of the first pass out again in the second.
                earlier = self.results.get(start.attempt)
                assert not earlier or getattr(earlier.result, "is_first_pass", False)
                assert start.attempt not in self.tasks
                self.cluster.job.check_kind(self, start)
                self.open_slots = 1
                is_first_pass = self.cluster.job.is_first_pass(self, start)
                needs = self.cluster.job.duration(start, is_first_pass)
                fetching, spec = isinstance(start.work, Reduce), json.loads(self.job_update.spec)
                self.tasks[start.attempt] = Task(
                    start, needs, fetching, spec["retry"], is_first_pass
                )
        self.departure.leaving |= directive.leave

    def discard(self, attempt):
        for held in (self.tasks, self.results, self.served):
            held.pop(attempt, None)
        self.damaged.discard(attempt)

    def work(self, seconds):
        self.departure.work()
        for task in list(self.tasks.values()):
            if task.fetching:
                self.fetch(task, seconds)
            elif task.has_slot or self.free_slots:
                if not task.has_slot and (key := self.cluster.job.slices_key(task)):
                    task.divided = DividedTask(self.cluster, key)
                task.has_slot = True
                task.spent += seconds
                self.cluster.job.progress(task)
                if task.divided:
                    task.divided.work(seconds * self.speed)
                if self.fraction(task) == 1:
                    self.finish(task, self.cluster.job.result(self, task))
        self.lend_idle_slots(seconds)
        is_calling = any(task.divided for task in self.tasks.values()) or bool(self.helpers)
        self.caller.work(self.cluster.now, seconds, is_calling)

    @property
    def free_slots(self):
        return self.slots - len(self.helpers) - sum(t.has_slot for t in self.tasks.values())

    def fraction(self, task):
        if task.divided:
            return task.divided.fraction
        return min(1.0, task.spent * self.speed / task.needs) if task.needs else 1.0

    def lend_idle_slots(self, seconds):
        is_needed = any(not (task.fetching or task.has_slot) for task in self.tasks.values())
        missing = Counter(self.help)
        for helper in self.helpers:
            missing[helper.order] -= 1
            helper.leaving |= is_needed or missing[helper.order] < 0
        for order in [] if is_needed else list(missing.elements())[: self.free_slots]:
            self.helpers.append(ModelHelper(self, order))
        self.helpers = [helper for helper in self.helpers if helper.work(seconds * self.speed)]

    def fetch(self, task, seconds):
        task.silence = {name: gap for name, gap in task.silence.items() if name in self.peers}
        for name in sorted(self.peers | {self.name}):
            peer = self.cluster.workers.get(name)
            if peer is None or not self.cluster.can_reach(self, peer):
                task.silence[name] = task.silence.get(name, 0.0) + seconds
                continue
            task.silence[name] = 0.0
            for attempt, digest in peer.served.items():
                if attempt.stage != self.job_update.stage or attempt.index in task.fetched:
                    continue
                if attempt in peer.damaged:
                    self.finish(task, Failure(Cause.DAMAGED, "damaged", damaged_map=attempt.index))
                    return
                task.fetched[attempt.index] = digest
        for bundle in filter(None, self.bundles.values()):
            if bundle.stage == self.job_update.stage and set(bundle.maps) - task.fetched.keys():
                if (stored := self.cluster.notices.stored.get(bundle.name)) is None:
                    self.finish(task, Failure(Cause.DAMAGED, "gone", damaged_map=bundle.maps[0]))
                    return
                task.fetched = stored | task.fetched
        if len(task.fetched) == self.job_update.map_tasks:
            task.fetching, task.silence = False, {}

    def finish(self, task, result: Success | Failure):
        attempt = task.assignment.attempt
        del self.tasks[attempt]
        self.results[attempt] = Finished(attempt, result, task.spent)
        self.unreported.append(self.results[attempt])

    def running(self):
        return [
            Running(
                attempt,
                t.fetching,
                t.spent,
                self.fraction(t),
                helpers=t.divided and t.divided.queue.wanted_helpers,
            )
            for attempt, t in self.tasks.items()
        ]

    def report(self):
        batch = self.cluster.random.choice([2, 100])
        finished = [f for f in self.unreported[:batch] if f.attempt in self.results]
        del self.unreported[:batch]
        if self.unreported:
            return Report(finished=finished, complete=False, open_slots=self.open_slots)
        limit = self.cluster.worker_timeout
        silent = {
            name for t in self.tasks.values() for name, gap in t.silence.items() if gap > limit
        }
        return Report(
            self.running(),
            finished,
            sorted(silent),
            permit_requests=self.caller.relay.take_requests(self.cluster.now),
            open_slots=self.open_slots,
            **self.departure.report(),
        )
