"""What can be worked out from a job's status: rates, skew, locality and the time remaining."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import median_low

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.api.history import BytesSoFar, Ending, History
from mapreduce_operator.api.packed_text import UnknownVersionError
from mapreduce_operator.api.status import RecentFailure, StepStatus
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.units import SLOW_TASK, duration, size

SMOOTHING = 2
RECENT_SAMPLES = 20
SKEW_FACTOR = 3
SMALLEST_SKEW_BYTES = 100_000


@dataclass(frozen=True)
class Rates:
    """Bytes a second."""

    time: float
    input: float
    shuffle: float
    output: float

    @classmethod
    def over(cls, samples: list[BytesSoFar], at: BytesSoFar) -> "Rates | None":
        first, last = samples[0], samples[-1]
        if not (seconds := (last.time - first.time) / 1000):
            return None
        return cls(
            at.time / 1000,
            (last.input_bytes - first.input_bytes) / seconds,
            (last.shuffled_bytes - first.shuffled_bytes) / seconds,
            (last.output_bytes - first.output_bytes) / seconds,
        )


def failure_title(failure: RecentFailure) -> str:
    worker = f"worker {failure.worker}" + (f" on {failure.node}" if failure.node else "")
    if failure.cause == "worker-lost":
        return f"{worker} was lost, running {', '.join(failure.tasks) or 'nothing'}"
    attempt = "" if failure.attempt is None else f".{failure.attempt}"
    return f"{', '.join(failure.tasks)}{attempt} failed ({failure.cause}), {worker}"


def alike_failures(failures: Sequence[RecentFailure]) -> list[list[RecentFailure]]:
    """The latest first, with a task's attempts together when they failed in the same way."""
    alike: defaultdict[tuple[str, ...], list[RecentFailure]] = defaultdict(list)
    for failure in reversed(failures):
        alike[failure.message, *failure.tasks].append(failure)
    return list(alike.values())


class JobAnalysis:
    def __init__(self, job: FoundJob) -> None:
        self._job, self._status = job, job.status

    @cached_property
    def history(self) -> History:
        try:
            return History.unpack(self._status.history)
        except UnknownVersionError:
            # A newer operator wrote it. The rest of the status can still be shown.
            return History()

    @cached_property
    def rates(self) -> list[Rates]:
        """Each over the samples around it, since bytes are counted in lumps, as tasks report."""
        samples = self.history.samples
        around = (
            Rates.over(samples[max(0, n - SMOOTHING) : n + SMOOTHING + 1], sample)
            for n, sample in enumerate(samples)
        )
        return list(filter(None, around))

    @property
    def speed(self) -> Rates | None:
        """Of late while the job runs, and over all of it otherwise."""
        samples = self.history.samples[-6 if self._job.phase == "Running" else 0 :]
        return Rates.over(samples, samples[-1]) if samples else None

    @property
    def workers(self) -> tuple[str, int]:
        """Which workers can be counted, and how many they are."""
        if not self._status.ended:
            return "Workers", 0 if self._job.interrupted else self._status.workers.ready
        seen = len({span.worker for span in self.history.spans})
        asked = self._job.spec.get("workers", {}).get("count", 0)
        if self.history.spans_dropped and seen < asked:
            return "Workers asked for", asked
        return "Workers used", seen

    @property
    def local_share(self) -> float | None:
        totals = self._status.statistics
        read = totals.local_bytes + totals.remote_bytes
        return totals.local_bytes / read if read else None

    @property
    def step(self) -> StepStatus | None:
        """The one that has tasks left, which in a loop may not be the last that was planned."""
        planned = [step for step in self._status.steps if step.map.total]
        for step in planned:
            if step.map.completed < step.map.total or step.reduce.completed < step.reduce.total:
                return step
        return planned[-1] if planned else None

    @property
    def remaining(self) -> str:
        """In the phase in hand. No task says how long those of a later phase will take."""
        if (step := self.step) is None:
            return "not known yet"
        mapping = step.map.completed < step.map.total or not step.reduce.total
        kind, tally = (TaskKind.MAP, step.map) if mapping else (TaskKind.REDUCE, step.reduce)
        if tally.slow_task:
            return f"{SLOW_TASK} ({tally.slow_task})"
        if tally.seconds_left is None:
            return "not known yet"
        seconds: float = tally.seconds_left
        # The rate also holds the time between tasks, but says nothing before several waves.
        has_waves = min(tally.completed, tally.total - tally.completed) > 2 * tally.running
        if mapping and has_waves and (rate := self._input_rate()):
            seconds = step.planned_bytes * (1 - tally.done / tally.total) / rate
        is_last = step is self._status.steps[-1] and not (mapping and step.reduce.total)
        repeats = any("repeat" in each for each in self._job.spec.get("steps", []))
        scope = "" if is_last and not repeats else f" in this {kind} phase"
        return f"about {duration(max(1, round(seconds)))}{scope}"

    def _input_rate(self) -> float:
        spans, samples = self.history.spans, self.history.samples
        stage = max((span.attempt.stage for span in spans), default=0)
        starts = [s.start for s in spans if s.attempt.stage == stage and s.ending is Ending.WON]
        began = min(starts, default=inf)
        recent = [sample for sample in samples if sample.time >= began][-RECENT_SAMPLES:]
        rates = Rates.over(recent, recent[-1]) if recent else None
        return rates.input if rates else 0

    @cached_property
    def median_partition(self) -> int:
        sizes, step = self.history.partition_bytes, self.step
        if step and step.reduce.completed < step.reduce.total:
            sizes = [each for each in sizes if each]
        return median_low(sizes or [0])

    @property
    def skewed_from(self) -> int:
        """The size at which a partition is too large beside the others."""
        return max(SMALLEST_SKEW_BYTES, SKEW_FACTOR * self.median_partition)

    @property
    def skew(self) -> str | None:
        sizes = self.history.partition_bytes
        if (largest := max(sizes, default=0)) < self.skewed_from:
            return None
        return (
            f"Partitions are skewed: {self.partition_name(sizes.index(largest))} has "
            f"{size(largest)}, and the median is {size(self.median_partition)}. A combiner, or "
            "spreading the hottest keys, would even them out."
        )

    def partition_name(self, bar: int) -> str:
        width = self.history.partitions_per_bar
        if width == 1:
            return f"partition {bar}"
        return f"the largest of partitions {bar * width} to {(bar + 1) * width - 1}"

    def _messages(self, condition: str) -> list[str]:
        holding = [each for each in self._status.conditions if each.status == "True"]
        return [each.message for each in holding if each.type == condition]

    @property
    def is_stuck(self) -> bool:
        return bool(self._messages("Stuck"))

    @property
    def warnings(self) -> list[str]:
        found = self._messages("Warning")
        if avoided := self._status.workers.avoided_nodes:
            found.append(f"Tasks kept failing on these nodes, now avoided: {', '.join(avoided)}")
        return [*found, *([self.skew] if self.skew else [])]
