"""The time left in the phase in hand. No task says how long those of a later phase will take."""

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.api.history import Ending, History
from mapreduce_operator.api.status import StepStatus
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.units import SLOW_TASK, duration

RECENT_SAMPLES = 20


def time_remaining(job: FoundJob, step: StepStatus | None, history: History) -> str:
    if step is None:
        return "not known yet"
    mapping = step.map.completed < step.map.total or not step.reduce.total
    kind, tally = (TaskKind.MAP, step.map) if mapping else (TaskKind.REDUCE, step.reduce)
    if tally.slow_task:
        return f"{SLOW_TASK} ({tally.slow_task})"
    if tally.seconds_left is None:
        return "not known yet"
    seconds: float = tally.seconds_left
    # The rate also holds the time between tasks, but says nothing until there are several waves.
    has_waves = min(tally.completed, tally.total - tally.completed) > 2 * tally.running
    if mapping and has_waves and (rate := _input_rate(history)):
        seconds = step.planned_bytes * (1 - tally.done / tally.total) / rate
    is_last = step is job.status.steps[-1] and not (mapping and step.reduce.total)
    repeats = any("repeat" in each for each in job.spec.get("steps", []))
    scope = "" if is_last and not repeats else f" in this {kind} phase"
    return f"about {duration(max(1, round(seconds)))}{scope}"


def _input_rate(history: History) -> float:
    stage = max((span.attempt.stage for span in history.spans), default=0)
    won = [s for s in history.spans if s.attempt.stage == stage and s.ending is Ending.WON]
    if not won:
        return 0
    began = min(span.start for span in won)
    recent = [sample for sample in history.samples if sample.time >= began][-RECENT_SAMPLES:]
    if not recent or recent[0].time == recent[-1].time:
        return 0
    first, last = recent[0], recent[-1]
    return (last.input_bytes - first.input_bytes) * 1000 / (last.time - first.time)
