"""Costly tasks and their helpers, with the agent's own queue between them."""

import random
from collections import Counter, defaultdict, deque

from mapreduce.protocol.slices import Borrow, HelpRequest, Offer, Slice
from mapreduce.worker.slice_queue import SliceQueue

CALL_SECONDS = 0.25
KEEP_SECONDS = 2.0
PATIENCE = 4.0


class CostlyWork:
    """What the job has called and kept. A key holds all that makes a task's outcomes."""

    def __init__(self, seed):
        self.random = random.Random(f"slices {seed}")
        self.calls_per_task = self.random.choice([0, 0, 5, 25])
        self.kept, self.calls = defaultdict(dict), Counter()
        self.helped_calls = 0

    def call(self, key, number):
        self.calls[key, number] += 1
        return f"{key} {number}".encode()

    def damage_a_slice(self):
        if kept := [outcomes for outcomes in self.kept.values() if outcomes]:
            self.random.choice(kept).popitem()


class DividedTask:
    def __init__(self, cluster, key):
        self.cluster, self.costly, self.key = cluster, cluster.costly, key
        self.queue = SliceQueue(lambda: cluster.now)
        self.total = self.costly.calls_per_task
        self.outcomes = dict(self.costly.kept[key])
        self.waiting = deque(n for n in range(self.total) if n not in self.outcomes)
        self.offered, self.slices, self.room = {}, 0, 0
        self.effort, self.kept_at, self.advanced_at = 0.0, cluster.now, cluster.now

    @property
    def fraction(self):
        return len(self.outcomes) / self.total

    def work(self, seconds):
        self.effort += seconds
        if self.waiting and self.effort >= CALL_SECONDS:
            number = self.waiting.popleft()
            self.effort, self.advanced_at = 0.0, self.cluster.now
            self.outcomes[number] = self.costly.call(self.key, number)
        self.exchange()
        if self.fraction == 1 or self.cluster.now - self.kept_at >= KEEP_SECONDS:
            self.keep()
        if self.fraction == 1:
            expected = {n: f"{self.key} {n}".encode() for n in range(self.total)}
            assert self.outcomes == expected, "a call has another's outcome"

    def keep(self):
        self.kept_at = self.cluster.now
        self.costly.kept[self.key] |= self.outcomes

    def exchange(self):
        slices = []
        while self.waiting and len(slices) < self.room:
            self.slices += 1
            self.offered[self.slices] = number = self.waiting.popleft()
            slices.append(Slice(self.slices, b"%d" % number))
        offer = Offer(b"setup", len(self.waiting), slices, None if self.waiting else PATIENCE)
        self.queue.add(offer)
        reply = self.queue.collect(offer, self.cluster.worker_timeout)
        self.room = reply.room
        for answer in reply.answered:
            self.outcomes[self.offered.pop(answer.number)] = answer.data
            self.advanced_at = self.cluster.now
        self.waiting += [self.offered.pop(number) for number in reply.unstarted + reply.lost]


class ModelHelper:
    def __init__(self, worker, order):
        self.worker, self.order, self.cluster = worker, order, worker.cluster
        self.name = f"{worker.name} {self.cluster.costly.random.random()}"
        self.held, self.key, self.effort = None, None, 0.0
        self.leaving = False

    def work(self, seconds):
        """False once it has left its slot."""
        cluster, costly = self.cluster, self.cluster.costly
        peer = cluster.workers.get(self.order.worker)
        reached = peer is not None and cluster.can_reach(self.worker, peer)
        task = peer.tasks.get(self.order.attempt) if reached else None
        if task is None or task.divided is None:
            return False
        self.effort += seconds
        answered = []
        if self.held and self.effort >= CALL_SECONDS:
            answered = [Slice(self.held.number, costly.call(self.key, int(self.held.data)))]
            costly.helped_calls += 1
            self.held = None
        borrow = Borrow(answered, more=not (self.held or self.leaving))
        held = [self.held.number] if self.held else []
        request = HelpRequest(self.order.attempt, self.name, held, borrow, self.leaving)
        task.divided.queue.hear(request)
        reply = task.divided.queue.lend(request)
        if cluster.faulty and not cluster.only_the_master_fails and costly.random.random() < 0.05:
            return costly.random.random() < 0.5  # The reply is lost, or the helper crashes.
        if reply.lent.slice:
            self.held, self.key, self.effort = reply.lent.slice, task.divided.key, 0.0
        return bool(reply.wanted) or not self.leaving
