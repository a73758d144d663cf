"""What jobs with costly records are held to. Times are whole, with start-up."""

import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from benchmarks.costly.rows import CONCURRENCY, DAFT, LIMIT, ONE_WORKER, PLAIN, ROWS
from benchmarks.costly.service import LATENCY
from benchmarks.suites import OURS, RAY
from benchmarks.targets import Target


@dataclass(frozen=True)
class Sample:
    records: int
    seconds: float
    calling_seconds: float = 0
    """From the first call to the last answer."""
    busiest_second: int = 0
    """The most calls that came within any one second."""


def targets(row: str, samples: Mapping[str, list[Sample]]) -> Iterator[Target]:
    def median(engine: str, figure: str = "seconds") -> float:
        return float(statistics.median(getattr(each, figure) for each in samples[engine]))

    def against(engine: str, limit: float) -> Target:
        ratio = median(engine) / median(OURS) if samples.get(engine) else None
        return Target(f"{row}: times as fast as {engine}", "at least", limit, ratio)

    def share_of(what: str, rate: float, limit: float) -> Target:
        shares = (records / rate / median(OURS, each) for each in ("seconds", "calling_seconds"))
        return Target(f"{row}: share of {what}", "at least", limit, *shares)

    records = samples[OURS][0].records
    if row in ("map", "reduce"):
        yield against(ONE_WORKER, 5)
    elif row == "calls":
        yield share_of("the ideal rate", ROWS[row].workers * CONCURRENCY / LATENCY, 0.8)
        yield from (against(RAY, 1), against(DAFT, 1))
    elif row == "limit":
        yield share_of("the limit", LIMIT, 0.9)
        busiest = max(each.busiest_second for each in samples[OURS])
        yield Target(f"{row}: the busiest second, over the limit", "at most", 1.1, busiest / LIMIT)
    else:
        yield from (against(PLAIN, 0.9), against(RAY, 1), against(DAFT, 1))
