"""Notices, and a model of a worker's departure, with the agent's own rule for its tasks."""

import math
import random

from mapreduce.protocol.bundles import HandOver
from mapreduce.worker.departure import TASKS_SHARE, should_give_back


class Notices:
    """The notices that the cluster gives, and the bundles in the store."""

    def __init__(self, cluster, seed):
        self.cluster, self.random = cluster, random.Random(f"notices {seed}")
        self.rate = self.random.choice([0, 0.03, 0.15])
        self.are_long = cluster.only_the_master_fails
        """Then every hand-over is completed."""
        self.deleted = set()
        """The pods that the platform knows to have notice."""
        self.given = 0
        self.stored = {}
        """For each bundle's name, the digest of each map task's output."""
        self.served = set()

    def step(self):
        cluster, chance = self.cluster, self.random
        workers = list(cluster.workers.values())
        if cluster.faulty and workers and chance.random() < self.rate:
            for worker in workers if chance.random() < 0.3 else [chance.choice(workers)]:
                self.give(worker, deleted=chance.random() < 0.7)
        if cluster.faulty and self.are_long and chance.random() < self.rate / 2:
            self.given += 1
            cluster.resume_at = cluster.now + chance.uniform(0, 5)
            changes = [{"suspend": True}, {"workers": {"count": chance.randint(1, 6)}}]
            cluster.edit(**chance.choice(changes))
        for worker in workers:
            if cluster.now >= worker.departure.deadline and worker.awake:
                cluster.end_worker(worker, "was evicted")

    def give(self, worker, *, deleted):
        if deleted:
            self.deleted.add(worker.name)
        if worker.departure.deadline == math.inf:
            self.given += 1
            grace = 200 if self.are_long else self.random.choice([0.25, 1, 3, 10, 30])
            worker.departure.take_notice(grace)

    def damage_a_bundle(self):
        if self.stored and self.random.random() < 0.5:
            del self.stored[self.random.choice(sorted(self.stored))]

    def check_directive(self, directive):
        self.served.update(attempt.task_name for attempt in directive.serve)
        for start in directive.start if self.are_long else ():
            assert start.attempt.task_name not in self.served, "a map ran again after a hand-over"


class ModelDeparture:
    def __init__(self, worker):
        self.worker, self.cluster = worker, worker.cluster
        self.leaving, self.deadline, self.tasks_end = False, math.inf, math.inf
        self.given_back, self.written, self.writing, self.written_at = [], {}, None, 0.0

    def take_notice(self, grace):
        self.leaving, self.deadline = True, self.cluster.now + grace
        self.tasks_end = self.cluster.now + TASKS_SHARE * grace

    def work(self):
        worker = self.worker
        if not self.leaving:
            return
        for running in worker.running():
            if should_give_back(running, self.tasks_end - self.cluster.now):
                if divided := worker.tasks[running.attempt].divided:
                    divided.keep()
                worker.discard(running.attempt)
                self.given_back.append(running.attempt)
        if not worker.tasks:
            worker.open_slots = 0
        if self.reaches_the_store():
            self.write()

    def reaches_the_store(self):
        cluster = self.cluster
        return any(
            peer.node in cluster.writer_nodes and cluster.can_reach(self.worker, peer)
            for peer in cluster.workers.values()
        )

    def write(self):
        notices, now = self.cluster.notices, self.cluster.now
        if self.writing and now >= self.written_at:
            name = f"{notices.random.getrandbits(48):x}"
            self.written[name], self.writing = self.writing, None
            outputs = self.written[name].items()
            if not self.worker.damaged.intersection(self.written[name]):
                notices.stored[name] = {attempt.index: digest for attempt, digest in outputs}
        if not self.writing:
            bundled = {attempt for each in self.hand_overs() for attempt in each.attempts}
            waiting = [each for each in self.worker.served.items() if each[0] not in bundled]
            self.writing = dict(waiting[: notices.random.choice([1, 3, 100])])
            self.written_at = now + notices.random.uniform(0, 1)

    def hand_overs(self):
        served = self.worker.served.items()
        return [
            HandOver(name, list(outputs))
            for name, outputs in self.written.items()
            if outputs.items() <= served
        ]

    def report(self):
        given_back, self.given_back = self.given_back, []
        return {"leaving": self.leaving, "given_back": given_back, "hand_overs": self.hand_overs()}
