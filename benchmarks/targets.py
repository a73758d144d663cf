"""The ratios that the engine is held to. Each is taken within one run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from benchmarks import suites
from benchmarks.datasets import DATASETS
from benchmarks.results import Case, Results
from benchmarks.suites import OURS
from benchmarks.workloads import (
    CLIFFS,
    DOCUMENTS,
    EMPTY_TASKS,
    REWRITING,
    ROWS,
    STREAMING,
    WORKLOADS,
)

Figure = Callable[[Case], float | None]

OVER_RDD = {"wordcount": 5, "grep": 8, "sort": 12, "index": 5}
OVER_PYTHON_PEERS = {"wordcount": 2.5, "grep": 2, "sort": 5, "index": 4}
OF_DUCKDB = {"wordcount": 3.5, "grep": 1.5, "sort": 1.5}
FLAT_MEMORY = 1.25
WORKER_MIB = 512


@dataclass(frozen=True)
class Target:
    name: str
    bound: Literal["at least", "at most"]
    limit: float
    value: float | None
    """None if it was not measured, or if an output was wrong."""
    aside: float | None = None
    """The same ratio with start-up left out, for a target that includes it."""

    @property
    def holds(self) -> bool:
        if self.value is None:
            return False
        return self.value >= self.limit if self.bound == "at least" else self.value <= self.limit


def _divide(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def _ratios(results: Results, above: Case, below: Case) -> tuple[float | None, float | None]:
    """Of whole times, and of times without start-up."""
    return (
        _divide(results.median(above), results.median(below)),
        _divide(results.without_start_up(above), results.without_start_up(below)),
    )


def _faster(results: Results, workload: str, peer: str, limit: float) -> Target:
    ratios = _ratios(results, Case(peer, workload), Case(OURS, workload))
    return Target(f"{workload}: times as fast as {peer}", "at least", limit, *ratios)


def _over_python_peers(results: Results, workload: str, limit: float) -> Target:
    def ratio(figure: Figure) -> float | None:
        """Needs every peer, since one that is missing may be the fastest."""
        fastest = min(figure(Case(peer, workload)) or 0 for peer in suites.PYTHON_PEERS)
        return _divide(fastest, figure(Case(OURS, workload)))

    name = f"{workload}: times as fast as the fastest peer that runs Python"
    return Target(name, "at least", limit, ratio(results.median), ratio(results.without_start_up))


def _floor(results: Results, workload: str) -> float:
    """The mapper's time or, if the job writes all of its input and that is longer, the disk's."""
    engines = (suites.FLOOR, suites.DISK) if WORKLOADS[workload].copies_input else (suites.FLOOR,)
    times = [results.median(Case(engine, workload)) or 0 for engine in engines]
    return max(times) if all(times) else 0


def _speed(results: Results) -> Iterator[Target]:
    for workload, limit in OVER_RDD.items():
        yield _faster(results, workload, suites.RDD, limit)
        yield _over_python_peers(results, workload, OVER_PYTHON_PEERS[workload])
        net = results.without_start_up(Case(OURS, workload))
        name = f"{workload}: times the floor, without start-up"
        yield Target(name, "at most", 1.5, _divide(net, _floor(results, workload)))
    for workload, most in OF_DUCKDB.items():
        _, net = _ratios(results, Case(suites.BATCHES, workload), Case(suites.DUCKDB, workload))
        name = f"{workload} in batches: times DuckDB's time, without start-up"
        yield Target(name, "at most", most, net)
    ratios = _ratios(results, Case(suites.PIPELINE, "wordcount"), Case(OURS, "wordcount"))
    yield Target("wordcount as a pipeline: times its manifest's time", "at most", 1.25, *ratios)
    yield from (_faster(results, workload, suites.RDD, 2) for workload in CLIFFS)
    yield from (_faster(results, workload, suites.HADOOP, 2) for workload in STREAMING)


def _rows(results: Results) -> Iterator[Target]:
    def over(case: Case, other: Case, name: str, limit: float) -> Target:
        value = _divide(results.median(case), results.median(other))
        job = case.workload + " as a pipeline" * (case.engine == suites.PIPELINE)
        return Target(f"{job}: times {name} time", "at most", limit, value)

    def over_plain(case: Case, limit: float) -> Target:
        return over(case, Case(suites.PLAIN, case.workload), "the plain processes'", limit)

    many, *single = (Case(OURS, name) for name in DOCUMENTS)
    yield over_plain(many, 1.1)
    yield from (over(case, many, "the 16 files'", 1.3) for case in single)
    for case in (many, *single):
        ratio = _divide(results.median(Case(suites.DAFT, case.workload)), results.median(case))
        limit = 1.6 if case == many else 1
        yield Target(f"{case.workload}: times as fast as Daft", "at least", limit, ratio)
    yield from (over_plain(Case(OURS, name), 1.5) for name in ROWS)
    for name in ("documents", "parquet-rows"):
        yield over_plain(Case(suites.PIPELINE, name), 1.5)
    for name in (*DOCUMENTS, *ROWS, *REWRITING):
        share = results.median(Case(OURS, name), "idle_share") or None
        yield Target(f"{name}: the share of the job that a worker is idle", "at most", 0.05, share)


def _small_jobs(results: Results) -> Iterator[Target]:
    trivial, _ = _ratios(results, Case(OURS, "wordcount", 0), Case(suites.DASK, "wordcount", 0))
    yield Target("a trivial job: times Dask's time", "at most", 1.5, trivial)
    trivial, _ = _ratios(results, Case(OURS, "wordcount", 0), Case(suites.DUCKDB, "wordcount", 0))
    yield Target("a trivial job: times DuckDB's time", "at most", 2, trivial)
    numbers = DATASETS["numbers"]
    more_tasks = numbers.lines_at(results.scale) - numbers.lines_at(0)
    for workload in EMPTY_TASKS:
        each = _divide(results.without_start_up(Case(OURS, workload, workers=1)), more_tasks)
        share = _divide(each, results.median(suites.BARE_PYTHON))
        yield Target(f"{workload}: a task, over starting a bare Python", "at most", 1 / 3, share)
    small, _ = _ratios(results, suites.KIND_SMALL, suites.KIND_POD)
    yield Target("a trivial job on kind: times a one-pod Job's time", "at most", 1.5, small)
    ours, indexed = (
        _divide(suites.KIND_TASK_COUNTS[case], results.median(case))
        for case in (suites.KIND_TASKS, suites.KIND_INDEXED)
    )
    name = "empty tasks on kind: times an Indexed Job's rate"
    yield Target(name, "at least", 10, _divide(ours, indexed))


def _growth(results: Results) -> Iterator[Target]:
    for workload in suites.GROWING:
        large, small = Case(OURS, workload, 10), Case(OURS, workload)
        name = f"{workload} on ten times the data: times the"
        yield Target(f"{name} time", "at most", 12, *_ratios(results, large, small))
        memory = _divide(results.median(large, "peak_mib"), results.median(small, "peak_mib"))
        yield Target(f"{name} memory", "at most", FLAT_MEMORY, memory)
    large = Case(OURS, "sort", 10)
    peak = max(s.worker_mib for s in results.of(large)) if results.median(large) else None
    name = "sort on ten times the data: MiB in the largest worker"
    yield Target(name, "at most", WORKER_MIB, peak or None)
    ratios = _ratios(results, *(Case(OURS, "wordcount", workers=count) for count in (1, 2)))
    yield Target("wordcount: two workers, times as fast as one", "at least", 1.7, *ratios)


def targets(results: Results) -> list[Target]:
    return [*_rows(results), *_speed(results), *_small_jobs(results), *_growth(results)]
