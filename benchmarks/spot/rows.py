"""The five experiments. Their work is sleep, so that cores are not the limit."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from benchmarks.faults import sorts
from benchmarks.spot.watched_job import WatchedJob, new_space, watched_job
from mapreduce_operator.api.labels import JOB_LABEL
from tests.support.jobs import Jobs
from tests.support.kind.cluster import Cluster
from tests.support.kind.cues import MAPS, CuedJob, clean_run

TEN_WORKERS = {"count": 10}
EVICT_EVERY = 20
LIMIT_MIB = 256
_LINE = "{:03} {:04}\n"


@dataclass(frozen=True)
class Row:
    value: float
    target: float
    details: str

    @property
    def met(self) -> bool:
        return self.value <= self.target


def drain(cluster: Cluster) -> Row:
    with tempfile.TemporaryDirectory() as folder, new_space(cluster) as space:
        clean = clean_run(Jobs(Path(folder)))
        job = CuedJob(space, clean, "drained", workers={"count": 2}).start()
        job.halfway_through_maps()
        job.allow(reduces=0)
        node = job.await_runs("reduce", 2)[0].node
        held = sum(run.node == node for run in job.runs("map"))
        # The other rows' pods stay.
        only_ours = f"--pod-selector={JOB_LABEL}={job.name}"
        try:
            cluster.kubectl("drain", node, only_ours, "--delete-emptydir-data", "--timeout=2m")
            job.finish()
        finally:
            cluster.kubectl("uncordon", node)
        again = len(job.runs("map")) - MAPS
    return Row(again, 0, f"map tasks ran again, of the {held} that had run on the drained node")


def evictions(cluster: Cluster) -> Row:
    records = sorts.records()
    spec = sorts.sort_spec(sorts.Experiment("clean"), 2.1, "pvc://data/in", "pvc://data/out")
    spec["workers"] = {"count": 4}
    source, expected = b"".join(records), b"".join(sorted(records))
    with (
        watched_job(cluster, source) as clean,
        watched_job(cluster, source) as troubled,
        ThreadPoolExecutor() as pool,
    ):
        runs = [pool.submit(job.run, expected, **spec) for job in (clean, troubled)]
        evicted = _evict_until_the_end(troubled)
        for run in runs:
            run.result()
    details = f"{troubled.seconds:.0f} s with {evicted} evictions, {clean.seconds:.0f} s with none"
    return Row(troubled.seconds / clean.seconds, 1.25, details)


def _evict_until_the_end(job: WatchedJob) -> int:
    evicted: set[str] = set()
    while not job.ended.wait(EVICT_EVERY):
        pods = [pod for pod in list(job.pods.values()) if not pod.deleted]
        if oldest := next((pod.name for pod in pods if pod.name not in evicted), None):
            job.space.evict(oldest)
            evicted.add(oldest)
    return len(evicted)


def growth(cluster: Cluster) -> Row:
    work = [(1, 0)] * 600
    fixed, grown = sleep(cluster, work, 5, workers=TEN_WORKERS), sleep(cluster, work, 5)
    details = f"{grown.seconds:.0f} s with {len(grown.pods)} pods, {fixed.seconds:.0f} s with 10"
    return Row(grown.seconds / fixed.seconds, 1.3, details)


def tail(cluster: Cluster) -> Row:
    # The last task is one record, so that it cannot be divided.
    work = [(3, 0)] * 50 + [(60, 0)]
    with ThreadPoolExecutor() as pool:
        fixing = pool.submit(sleep, cluster, work, 1, workers=TEN_WORKERS)
        shrunk, fixed = sleep(cluster, work, 1), fixing.result()
    details = (
        f"{shrunk.pod_seconds:.0f} pod-seconds in {shrunk.seconds:.0f} s, "
        f"{fixed.pod_seconds:.0f} in {fixed.seconds:.0f} s with 10 workers"
    )
    return Row(shrunk.pod_seconds / fixed.pod_seconds, 0.5, details)


def memory(cluster: Cluster) -> Row:
    work, limit = [(1, 0)] * 4 + [(1, 3 * LIMIT_MIB)] + [(1, 0)] * 15, f"{LIMIT_MIB}Mi"
    resources = {"requests": {"cpu": "20m"}, "limits": {"memory": limit}}
    job = sleep(cluster, work, 1, workers={"count": 2, "resources": resources, "maxMemory": "2Gi"})
    large = [pod for pod in job.pods.values() if pod.memory_limit != limit]
    needless = sum(not (job.space.folder / f"held-by-{pod.name}").exists() for pod in large)
    sizes = ", ".join(f"{parse_quantity(pod.memory_limit) / 2**20:.0f}Mi" for pod in large)
    return Row(needless, 0, f"large workers did not run that task; from {limit} it had {sizes}")


def sleep(
    cluster: Cluster, work: list[tuple[int, int]], lines_per_task: int, **spec: Any
) -> WatchedJob:
    """Each item of `work` is a line for `sleeping_job.py`."""
    lines = [_LINE.format(*each) for each in work]
    width = len(lines[0])
    expected = "".join(f"{n * width}\t{held * 2**20}\n" for n, (_, held) in enumerate(work))
    code = Path(__file__).with_name("sleeping_job.py").read_text()
    inputs = [{"path": "pvc://data/in", "splitSize": width * lines_per_task}]
    with watched_job(cluster, "".join(lines).encode()) as job:
        job.run(expected.encode(), code, inputs=inputs, **spec)
    return job


ROWS = {row.__name__: row for row in (drain, evictions, growth, tail, memory)}
