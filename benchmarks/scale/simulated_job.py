"""A job with no data, and what a worker would report for each of its tasks."""

import random
from dataclasses import dataclass
from functools import cached_property

from mapreduce.protocol.work import (
    Counts,
    Map,
    Plan,
    PlanJob,
    PlanStage,
    Reduce,
    ReplicaSet,
    StageOutline,
    Success,
    Work,
)
from mapreduce.spec import JobSpec

SPLIT_BYTES = 64 * 2**20
REPLICAS = 3


@dataclass(frozen=True)
class SimulatedJob:
    maps: int
    partitions: int
    workers: int

    @cached_property
    def spec(self) -> JobSpec:
        """With the longest inline code that a manifest may hold."""
        return JobSpec.model_validate(
            {
                "code": {"inline": ("#" * 79 + "\n") * 1000},
                "inputs": [{"path": "hdfs://namenode/in"}],
                "output": {"path": "hdfs://namenode/out"},
                "workers": {"count": self.workers},
            }
        )

    def node(self, worker: int) -> str:
        return f"node-{worker % self.workers:04d}.rack.example.internal"

    def result(self, work: Work) -> Success:
        match work:
            case PlanJob():
                return Success(plan=Plan(b"job"))
            case PlanStage():
                return Success(plan=Plan(b"stage", self._outline()))
            case Map(index):
                counts = Counts(input_records=1, input_bytes=SPLIT_BYTES)
                return Success(counts, {"maps": 1, f"counter {index % 198:0>90}": 1}, digest=1)
            case Reduce(index):
                counts = Counts(shuffled_bytes=SPLIT_BYTES + index, output_records=1)
                return Success(counts, {"reduces": 1}, digest=self.maps)
        return Success()

    def _outline(self) -> StageOutline:
        choose = random.Random(0).sample
        nodes = [self.node(worker) for worker in range(self.workers)]
        copies = min(REPLICAS, self.workers)
        replicas = [ReplicaSet(tuple(choose(nodes, copies))) for _ in range(self.maps)]
        sizes = [SPLIT_BYTES] * self.maps
        return StageOutline(self.partitions, sizes, list(range(self.maps)), replicas)
