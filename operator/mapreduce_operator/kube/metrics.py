"""What Prometheus can read. Series that name a job last only as long as the job runs."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from mapreduce_operator.service.driver import JobDriver

LEADER = Gauge("mapreduce_leader", "1 on the replica that holds the Lease")
API_CALLS = Counter(
    "mapreduce_api_calls", "Calls to the API server, but watches", ["method", "resource", "code"]
)
JOBS_ENDED = Counter("mapreduce_jobs_ended", "Jobs that have ended", ["phase"])
JOB_SECONDS = Histogram(
    "mapreduce_job_seconds",
    "Time from a job's start to its end",
    buckets=(1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600),
)
STATUS_SECONDS = Histogram("mapreduce_status_write_seconds", "Time to store a checkpoint")
PODS_CREATED = Counter("mapreduce_pods_created", "Worker pods that were created")


class JobCollector(Collector):
    def __init__(
        self,
        phases: Callable[[], Iterable[tuple[str, str]]],
        drivers: Callable[[], list[JobDriver]],
    ) -> None:
        self._phases, self._drivers = phases, drivers

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("mapreduce_jobs", "Jobs that exist", labels=["namespace", "phase"])
        for labels, count in Tally(self._phases()).items():
            jobs.add_metric(labels, count)

        def family(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
            names = ["namespace", "name", *labels]
            return GaugeMetricFamily(f"mapreduce_job_{name}", meaning, labels=names)

        stuck = family("stuck", "1 while a job has the Stuck condition")
        workers = family("workers", "A job's workers", "state")
        tasks = family("tasks", "A job's tasks", "kind", "state")
        moved = family("bytes", "Bytes that a job has read, shuffled and written", "stream")
        for driver in self._drivers():
            job, status = [driver.job.namespace, driver.job.name], driver.status
            true_conditions = {each.type for each in status.conditions if each.status == "True"}
            stuck.add_metric(job, "Stuck" in true_conditions)
            for state in ("ready", "lost"):
                workers.add_metric([*job, state], getattr(status.workers, state))
            for kind in ("map", "reduce"):
                for state in ("total", "completed", "running", "failed", "backups"):
                    count = sum(getattr(getattr(step, kind), state) for step in status.steps)
                    tasks.add_metric([*job, kind, state], count)
            for stream in ("input", "shuffled", "output"):
                moved.add_metric([*job, stream], getattr(status.statistics, f"{stream}_bytes"))
        yield from (jobs, stuck, workers, tasks, moved)
