"""Measures cases in rounds, so that a slow spell of the machine falls on every engine alike."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks import datasets, outputs, suites
from benchmarks.engines import command_for
from benchmarks.idle import idle_share_of_run, watching_workers
from benchmarks.interchange import check_spark_reads
from benchmarks.kind import Cluster
from benchmarks.measure import CommandError, isolated, measure
from benchmarks.peers.arguments import CORES
from benchmarks.results import Case, Results, Sample
from benchmarks.workloads import REWRITING, ROWS, WORKLOADS


@dataclass(frozen=True)
class Runner:
    results: Results
    cache: Path
    timeout: float
    cluster: Cluster | None = None

    def prepare(self, case: Case) -> Path:
        dataset = WORKLOADS[case.workload].dataset
        return datasets.prepare(dataset, self.results.scale * case.size, self.cache)

    def run(self, cases: Sequence[Case], repeats: int, budget: float) -> Iterator[Sample]:
        """Adds the samples that the results lack. A case that failed before is tried again."""
        kept = [s for s in self.results.samples if not (s.error and s.case in cases)]
        self.results.samples[:] = kept
        for round_number in range(repeats):
            for case in cases:
                earlier = self.results.of(case)
                if len(earlier) > round_number or (earlier and case == suites.SPARK_READS):
                    continue
                if any(s.error for s in earlier) or sum(s.seconds for s in earlier) >= budget:
                    continue
                try:
                    # Ray keeps sockets here, and a socket's path must be short.
                    with tempfile.TemporaryDirectory(prefix="") as scratch:
                        sample = self._sample(case, Path(scratch))
                except (CommandError, outputs.WrongOutputError) as error:
                    sample = Sample(case, error=str(error))
                self.results.samples.append(sample)
                yield sample

    def _sample(self, case: Case, scratch: Path) -> Sample:
        if case == suites.BARE_PYTHON:
            return Sample(case, statistics.median(_start_python() for _ in range(50)))
        if case == suites.SPARK_READS:
            check_spark_reads(scratch, self.timeout)
            return Sample(case)
        if case in suites.KIND_TASK_COUNTS:
            assert self.cluster is not None
            return Sample(case, self.cluster.time(case))
        source, output = self.prepare(case), scratch / "output"
        _read_into_page_cache(source)
        command, environment = command_for(case, source, output, scratch)
        with watching_workers() if case.workload in REWRITING else nullcontext() as looks:
            usage = measure(isolated(command), scratch, environment, self.timeout)
        only_reads = case.engine == suites.PLAIN and case.workload in ROWS
        if only_reads or case.engine in (suites.FLOOR, suites.BATCH_FLOOR, suites.DISK):
            return Sample(case, usage.seconds, usage.peak_mib)
        digest = outputs.check(WORKLOADS[case.workload], source, output)
        worker_mib = usage.worker_mib if case.engine in (suites.OURS, suites.BATCHES) else 0
        idle = idle_share_of_run(scratch / "home", case.workers or CORES, looks)
        return Sample(case, usage.seconds, usage.peak_mib, worker_mib, digest, idle_share=idle)


def _start_python() -> float:
    """With no site packages, so that what is installed cannot flatter the ratio."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-I", "-S", "-c", "pass"], check=True)
    return time.perf_counter() - start


def _read_into_page_cache(folder: Path) -> None:
    buffer = bytearray(1 << 20)
    for path in folder.iterdir():
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
