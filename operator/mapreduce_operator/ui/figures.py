"""What can be worked out from a job's status: rates, skew, locality and the time remaining."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean, median_low

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.api.history import Ending, History, Sample
from mapreduce_operator.api.packing import UnknownVersionError
from mapreduce_operator.api.status import FailureRecord, StepStatus
from mapreduce_operator.ui.source import JobView
from mapreduce_operator.ui.words import duration, size

SKEW_FACTOR = 3
SMALLEST_SKEW_BYTES = 100_000


@dataclass(frozen=True)
class Rates:
    """Bytes a second, over the interval that ends at `time`."""

    time: float
    input: float
    shuffle: float
    output: float


def failure_title(failure: FailureRecord) -> str:
    worker = f"worker {failure.worker}" + (f" on {failure.node}" if failure.node else "")
    if failure.cause == "worker-lost":
        return f"{worker} was lost, running {', '.join(failure.tasks) or 'nothing'}"
    attempt = "" if failure.attempt is None else f".{failure.attempt}"
    return f"{', '.join(failure.tasks)}{attempt} failed ({failure.cause}), {worker}"


def alike_failures(failures: Sequence[FailureRecord]) -> list[list[FailureRecord]]:
    """The latest first, with a task's attempts together when they failed in the same way."""
    groups: defaultdict[tuple[str, ...], list[FailureRecord]] = defaultdict(list)
    for failure in reversed(failures):
        groups[failure.message, *failure.tasks].append(failure)
    return list(groups.values())


class Figures:
    def __init__(self, job: JobView) -> None:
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
        return [
            Rates(
                after.time / 1000,
                (after.input_bytes - before.input_bytes) / seconds,
                (after.shuffled_bytes - before.shuffled_bytes) / seconds,
                (after.output_bytes - before.output_bytes) / seconds,
            )
            for before, after in pairwise(self._spaced_samples())
            if (seconds := (after.time - before.time) / 1000)
        ]

    def _spaced_samples(self) -> list[Sample]:
        """The last sample may follow another at once, and would then show an absurd rate."""
        samples = list(self.history.samples)
        while len(samples) > 2 and samples[-1].time - samples[-2].time < 400:
            del samples[-2]
        return samples

    @property
    def speed(self) -> Rates | None:
        """Of late while the job runs, and over all of it otherwise."""
        samples = self.history.samples[-6 if self._job.phase == "Running" else 0 :]
        if not samples or not (seconds := (samples[-1].time - samples[0].time) / 1000):
            return None
        first, last = samples[0], samples[-1]
        return Rates(
            last.time / 1000,
            (last.input_bytes - first.input_bytes) / seconds,
            (last.shuffled_bytes - first.shuffled_bytes) / seconds,
            (last.output_bytes - first.output_bytes) / seconds,
        )

    @property
    def local_share(self) -> float | None:
        totals = self._status.statistics
        read = totals.local_bytes + totals.remote_bytes
        return totals.local_bytes / read if read else None

    @property
    def step(self) -> StepStatus | None:
        """The latest that has been planned."""
        return next((step for step in reversed(self._status.steps) if step.map.total), None)

    @property
    def remaining(self) -> str:
        """For the phase in hand, since no task says how long those of a later phase will take."""
        step, spans = self.step, self.history.spans
        if step is None or not spans:
            return "not known yet"
        mapping = step.map.completed < step.map.total or not step.reduce.total
        kind, tally = (TaskKind.MAP, step.map) if mapping else (TaskKind.REDUCE, step.reduce)
        stage = max(span.attempt.stage for span in spans)
        won = [span for span in spans if span.attempt.stage == stage and span.ending is Ending.WON]
        # A reduce attempt starts early, and waits for the maps.
        maps_end = max((span.end for span in won if span.attempt.kind is TaskKind.MAP), default=0)
        times = [
            span.end - (span.start if mapping else max(span.start, maps_end))
            for span in won
            if span.attempt.kind is kind
        ]
        left = tally.total - tally.completed
        if not times or not left:
            return "not known yet"
        slots = max(
            1, self._status.workers.ready * self._job.spec.get("workers", {}).get("slots", 1)
        )
        at_once = min(slots, left)
        seconds = max(fmean(times), 0) / 1000 * (left - at_once / 2) / at_once
        is_last = step is self._status.steps[-1] and not (mapping and step.reduce.total)
        repeats = any("repeat" in each for each in self._job.spec.get("steps", []))
        scope = "" if is_last and not repeats else f" in this {kind} phase"
        return f"about {duration(max(1, round(seconds)))}{scope}"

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

    def partition_name(self, entry: int) -> str:
        width = self.history.partitions_per_entry
        if width == 1:
            return f"partition {entry}"
        return f"the largest of partitions {entry * width} to {(entry + 1) * width - 1}"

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
