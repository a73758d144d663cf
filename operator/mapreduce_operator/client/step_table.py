"""The table of steps and the words that go with it, for the page and the command line alike."""

from dataclasses import dataclass

from mapreduce_operator.api.history import History
from mapreduce_operator.api.status import (
    Figures,
    HeavyKey,
    JobStatus,
    OperationStatus,
    RoundStatus,
    StepStatus,
)
from mapreduce_operator.client.units import counted, duration, size


@dataclass(frozen=True)
class StepRow:
    """A step, or one or more of its rounds. A cell with nothing to say is empty."""

    step: StepStatus
    figures: Figures

    @property
    def is_round(self) -> bool:
        return self.figures is not self.step

    @property
    def name(self) -> str:
        if not isinstance(each := self.figures, RoundStatus):
            return self.step.name
        last = each.round + each.rounds - 1
        return f"round {last}" if each.rounds == 1 else f"rounds {each.round} to {last}"

    @property
    def cells(self) -> dict[str, str]:
        """By the column's heading."""
        figures, counts, cache = self.figures, self.figures.statistics, self.figures.cache
        has_begun = self.is_round or self.step.map.total > 0
        reused = cache.maps_reused + cache.reduces_reused if cache else 0
        run = cache.maps_run + cache.reduces_run if cache else 0
        return {
            "Time": duration(figures.seconds) if figures.seconds else "",
            "In": f"{counts.input_records:,}" if has_begun else "",
            "Out": f"{counts.output_records:,}" if has_begun else "",
            "Skipped": f"{counts.skipped_records:,}" if counts.skipped_records else "",
            "Failed": f"{figures.failed_attempts:,}" if figures.failed_attempts else "",
            "Reused": f"{reused:,} of {counted(reused + run, 'task')}" if cache else "",
            "Peak memory": self._memory,
            "Counters": self._counters,
        }

    @property
    def time_shares(self) -> dict[str, float]:
        """Fractions that add up to 1, or nothing before a task has finished."""
        spent = self.figures.time.model_dump()
        total = sum(spent.values())
        return {name: seconds / total for name, seconds in spent.items()} if total else {}

    @property
    def _memory(self) -> str:
        peak, requested = self.figures.peak_memory_bytes, self.step.requested_memory_bytes
        if not peak:
            return ""
        return f"{size(peak)} ({size(requested)} requested)" if requested else size(peak)

    @property
    def _counters(self) -> str:
        words = [f"{name} {count:,}" for name, count in self.figures.counters.items()]
        omitted = self.figures.counters_omitted
        return ", ".join(words) + (f" and {omitted} more" if omitted else "")


def step_rows(status: JobStatus) -> list[StepRow]:
    """Each step, followed by its rounds if it has had several."""
    return [
        StepRow(step, figures)
        for step in status.steps
        for figures in (step, *(step.rounds if step.round else ()))
    ]


def used_columns(rows: list[StepRow]) -> list[str]:
    cells = [row.cells for row in rows]
    return [name for name in cells[0] if any(each[name] for each in cells)] if cells else []


def stage_names(status: JobStatus, history: History) -> dict[int, str]:
    """Such as `rank, round 9` for the 10 of `s10-map-00003`. The first release stored none."""
    names = {}
    for span in history.stages:
        step = status.steps[span.step]
        has_rounds = step.round or span.round
        names[span.stage] = f"{step.name}, round {span.round}" if has_rounds else step.name
    return names


def heavy_key_size(key: HeavyKey) -> str:
    """Such as "9,000 records, 18.0 kB (90%)"."""
    percent = f" ({key.percent:.0f}%)" if key.percent >= 1 else ""
    return f"{counted(key.records, 'record')}, {size(key.bytes)}{percent}"


def operation_counts(operation: OperationStatus) -> tuple[str, str]:
    """Its records in and out."""
    taken, given = operation.records_in, operation.records_out
    return "" if taken is None else f"{taken:,}", "" if given is None else f"{given:,}"


def slow_task(status: JobStatus) -> str | None:
    tallies = (tally for step in status.steps for tally in (step.map, step.reduce))
    return next((tally.slow_task for tally in tallies if tally.slow_task), None)
