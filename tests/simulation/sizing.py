"""The same cluster and faults, for a job that states no count and whose tasks may need memory."""

import random
from collections import Counter
from dataclasses import replace

from mapreduce.protocol.work import Cause, Failure
from mapreduce_operator.master.platform_messages import WorkerMemory
from mapreduce_operator.master.worker_kinds import doublings_of, worker_name
from tests.simulation.cluster import ModelCluster
from tests.simulation.workers import ModelWorker

MAX_WORKERS, ORDINARY, MAX_MEMORY = 6, 100, 350
OUT_OF_MEMORY = "was killed for its memory"


class SizedCluster(ModelCluster):
    def __init__(self, seed):
        super().__init__(seed)
        self.chance = chance = random.Random(f"sizes {seed}")
        tasks = chance.sample([("map", 0), ("map", 2), ("reduce", 0), ("split", 0)], 2)
        self.needs = {task: chance.choice([100, 200, 300]) for task in tasks if seed % 2}
        """What these tasks need. Each other takes 10."""
        self.kills_containers = chance.random() < 0.5
        if self.needs:
            self.only_the_master_fails = self.notices.are_long = False
        self.counts, self.larger_successes, self.scaled = [], 0, False
        self.edit(workers={})
        self.scaled, self.processes = False, []
        duration, result = self.job.duration, self.job.result
        self.job.duration = lambda start, *more: (
            duration(start, *more) * self.slowness(start.attempt)
        )
        self.job.result = lambda worker, task: self.killed(worker, task) or result(worker, task)

    def slowness(self, attempt):
        return 8 if (attempt.stage, attempt.kind) == (0, "map") else 1

    def edit(self, **changes):
        if "workers" in changes:
            self.scaled = True
            changes["workers"] |= {"maxMemory": MAX_MEMORY}
        super().edit(**changes)

    def observation(self):
        return replace(
            super().observation(),
            default_max=MAX_WORKERS,
            memory=dict.fromkeys(range(4), WorkerMemory(ORDINARY, ORDINARY)),
            out_of_memory=frozenset(n for n, how in self.gone.items() if how == OUT_OF_MEMORY),
        )

    def is_over_its_limit(self, worker):
        running = [attempt for attempt, task in worker.tasks.items() if task.has_slot]
        used = sum(self.needs.get((attempt.kind, attempt.index), 10) for attempt in running)
        return used > min(MAX_MEMORY, ORDINARY << doublings_of(worker.name))

    def killed(self, worker, task):
        attempt = task.assignment.attempt
        if (attempt.kind, attempt.index) in self.needs and self.is_over_its_limit(worker):
            return Failure(Cause.INFRASTRUCTURE, OUT_OF_MEMORY, out_of_memory=True)
        if doublings_of(worker.name):
            self.larger_successes += 1
            assert task.assignment.alone, "an ordinary task ran on a larger worker"
        return None

    def step_worker(self, worker):
        if self.kills_containers and self.is_over_its_limit(worker):
            self.end_worker(worker, OUT_OF_MEMORY)
        else:
            super().step_worker(worker)

    def provide(self, demand):
        total = demand.count + sum(each.count for each in demand.larger)
        if not self.scaled and not any(self.job.step_workers):
            assert total <= MAX_WORKERS, "more workers than workers.max"
            self.counts.append(demand.count)
        staying = self.pods.keys() - demand.leaving - demand.dismissed - self.notices.deleted
        sizes = Counter(filter(None, map(doublings_of, staying)))
        super().provide(replace(demand, count=demand.count and demand.count + sizes.total()))
        for larger in demand.larger if demand.count else ():
            if sizes[larger.doublings] < larger.count and self.chance.random() < 0.3:
                number = self.names[demand.epoch]
                self.names[demand.epoch] += 1
                name = worker_name(demand.epoch, number, demand.kind, larger.doublings)
                allowed = [node for node in self.writer_nodes if node not in demand.avoided_nodes]
                self.pods[name] = node = self.chance.choice(allowed or self.writer_nodes)
                self.workers[name] = ModelWorker(self, name, node)
