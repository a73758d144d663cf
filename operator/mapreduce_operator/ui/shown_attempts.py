"""The attempts in a job's history, as the timeline and the tables name them."""

from collections.abc import Callable
from dataclasses import dataclass

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.api.history import Ending, History
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.ui.shown_steps import StageNames


@dataclass(frozen=True)
class ShownAttempt:
    name: str
    """As the log has it, such as `s0-map-00003.1`."""
    stage: str
    """Such as `rank, round 9`, or empty."""
    kind: TaskKind
    worker: str
    start: float
    """Seconds since the job began."""
    seconds: float
    result: str
    backup: bool

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def went_wrong(self) -> bool:
        return self.result in ("failed", "lost")


SELECTIONS: dict[str, Callable[[ShownAttempt], bool]] = {
    "all": lambda attempt: True,
    "running": lambda attempt: attempt.result == "running",
    "backups": lambda attempt: attempt.backup,
    "failed": lambda attempt: attempt.went_wrong,
}


def attempts_of(job: FoundJob, history: History) -> list[ShownAttempt]:
    """The earliest first."""
    # The last status of a run that was killed still lists what it was running.
    shown = {Ending.WON: "done", Ending.RUNNING: "running" if job.phase == "Running" else "stopped"}
    stages = StageNames(job.status, history)
    return [
        ShownAttempt(
            f"{span.attempt.task_name}.{span.attempt.number}",
            stages.of(span.attempt.task_name),
            span.attempt.kind,
            span.worker,
            span.start / 1000,
            (span.end - span.start) / 1000,
            shown.get(span.ending, span.ending.value),
            span.backup,
        )
        for span in sorted(history.spans, key=lambda span: span.start)
    ]
