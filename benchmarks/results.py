"""One JSON file for each run of the benchmark, written again after every measurement."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from benchmarks.workloads import WORKLOADS

VERSION = 1


@dataclass(frozen=True)
class Case:
    engine: str
    workload: str
    size: float = 1
    """A multiple of the run's scale. 0 is an input of ten lines, which measures start-up."""
    workers: int | None = None

    @property
    def job(self) -> str:
        job = self.workload
        if self.size != 1:
            job += f", {self.size:g} times the data" if self.size else ", ten lines"
        return f"{job}, workers: {self.workers}" if self.workers else job

    def __str__(self) -> str:
        return f"{self.engine}, {self.job}"


@dataclass(frozen=True)
class Sample:
    case: Case
    seconds: float = 0
    peak_mib: float = 0
    worker_mib: float = 0
    digest: str = ""
    error: str = ""
    idle_share: float = 0
    """Of the least busy worker. 0 if it is not known."""


@dataclass
class Results:
    scale: float
    setting: dict[str, str] = field(default_factory=dict)
    """The machine, and the versions of the engines."""
    samples: list[Sample] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_text())
        if stored.pop("version") != VERSION:
            raise ValueError(f"{path} is from another version of the benchmark")
        samples = [Sample(**s | {"case": Case(**s["case"])}) for s in stored.pop("samples")]
        return cls(**stored, samples=samples)

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1) + "\n")
        partial.replace(path)

    def of(self, case: Case) -> list[Sample]:
        return [sample for sample in self.samples if sample.case == case]

    def _digests(self, case: Case) -> dict[str, set[str]]:
        """Each output seen for the case's job and input, and the engines that gave it."""
        engines: dict[str, set[str]] = {}
        for sample in self.samples:
            other = sample.case
            if sample.digest and (other.workload, other.size) == (case.workload, case.size):
                engines.setdefault(sample.digest, set()).add(other.engine)
        return engines

    def problems(self) -> list[str]:
        found = [f"{sample.case}: {sample.error}" for sample in self.samples if sample.error]
        for case in (sample.case for sample in self.samples):
            if len(digests := self._digests(case)) > 1:
                sides = "; ".join(f"{', '.join(sorted(e))}: {d}" for d, e in digests.items())
                found.append(f"{case.workload} at size {case.size:g}: outputs differ ({sides})")
        return list(dict.fromkeys(found))

    def median(self, case: Case, figure: str = "seconds") -> float | None:
        """None unless the case ran, never failed, and every engine gave the same output."""
        samples = self.of(case)
        if not samples or any(s.error for s in samples) or len(self._digests(case)) > 1:
            return None
        return float(statistics.median(getattr(sample, figure) for sample in samples))

    def start_up(self, case: Case) -> float | None:
        """The time of the same job on ten lines or, failing that, of a word count on ten lines."""
        if case.workload not in WORKLOADS:
            return None
        own = self.median(Case(case.engine, case.workload, 0, case.workers))
        return own or self.median(Case(case.engine, "wordcount", 0, case.workers))

    def without_start_up(self, case: Case) -> float | None:
        whole, start_up = self.median(case), self.start_up(case)
        return whole - start_up if whole and start_up and whole > start_up else None
