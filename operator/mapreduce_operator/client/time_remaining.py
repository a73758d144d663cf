"""The time left in the phase in hand. No task says how long those of a later phase will take."""

from statistics import fmean

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.api.history import Ending, History, Span
from mapreduce_operator.api.status import StepStatus
from mapreduce_operator.client.job_source import JobView
from mapreduce_operator.client.units import duration

RECENT_SAMPLES = 20


def time_remaining(job: JobView, step: StepStatus | None, history: History) -> str:
    if step is None or not history.spans:
        return "not known yet"
    mapping = step.map.completed < step.map.total or not step.reduce.total
    kind, tally = (TaskKind.MAP, step.map) if mapping else (TaskKind.REDUCE, step.reduce)
    stage = max(span.attempt.stage for span in history.spans)
    won = [s for s in history.spans if s.attempt.stage == stage and s.ending is Ending.WON]
    left, times = tally.total - tally.completed, _task_seconds(won, kind)
    if not times or not left:
        return "not known yet"
    # A worker on this machine has one slot, whatever the manifest says.
    each_has = job.spec.get("workers", {}).get("slots", 1) if job.namespace else 1
    slots = max(1, job.status.workers.ready * each_has)
    at_once = min(slots, left)
    waves_left = (left - at_once / 2) / at_once
    seconds = fmean(times) * waves_left
    # The rate also holds the time between tasks, but says nothing until there are several waves.
    if mapping and min(tally.completed, left) > 2 * slots and (rate := _input_rate(history, won)):
        seconds = step.planned_bytes / tally.total * waves_left * at_once / rate
    is_last = step is job.status.steps[-1] and not (mapping and step.reduce.total)
    repeats = any("repeat" in each for each in job.spec.get("steps", []))
    scope = "" if is_last and not repeats else f" in this {kind} phase"
    return f"about {duration(max(1, round(seconds)))}{scope}"


def _task_seconds(won: list[Span], kind: TaskKind) -> list[float]:
    # A reduce attempt starts early, and waits for the maps.
    map_ends = [span.end for span in won if span.attempt.kind is TaskKind.MAP]
    earliest = max(map_ends, default=0) if kind is TaskKind.REDUCE else 0
    own = (span for span in won if span.attempt.kind is kind)
    return [max(0, span.end - max(span.start, earliest)) / 1000 for span in own]


def _input_rate(history: History, won: list[Span]) -> float:
    began = min(span.start for span in won)
    recent = [sample for sample in history.samples if sample.time >= began][-RECENT_SAMPLES:]
    if not recent or recent[0].time == recent[-1].time:
        return 0
    first, last = recent[0], recent[-1]
    return (last.input_bytes - first.input_bytes) * 1000 / (last.time - first.time)
