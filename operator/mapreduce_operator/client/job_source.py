"""Where the page and the commands get jobs from: a cluster, or the runs on this machine."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from mapreduce_operator.api.status import JobStatus, RecentFailure

_TASK = re.compile(r"(?:s([0-9]+)-)?([a-z]+)(?:-([0-9]+))?(?:\.([0-9]+))?")
_KINDS = ("map", "reduce", "plan", "split", "ranges", "commit", "cleanup")


@dataclass(frozen=True)
class FoundJob:
    """The spec stays as it is stored, so that a job with a wrong one can still be shown."""

    resource: dict[str, Any]
    namespace: str
    """Empty for a run on this machine."""
    key: str
    """What finds the job in its namespace. Runs on this machine may share a name."""
    created: datetime
    interrupted: bool = False

    @property
    def name(self) -> str:
        return str(self.resource["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.resource["metadata"]["uid"])

    @property
    def spec(self) -> dict[str, Any]:
        return dict(self.resource["spec"])

    @cached_property
    def status(self) -> JobStatus:
        unseen = {"message": "waiting for the operator"}
        return JobStatus.model_validate(self.resource.get("status") or unseen)

    @property
    def phase(self) -> str:
        return "Interrupted" if self.interrupted else self.status.phase

    @property
    def message(self) -> str:
        return "run it again to resume" if self.interrupted else self.status.message

    @property
    def age(self) -> float:
        return (datetime.now(UTC) - self.created).total_seconds()

    @property
    def seconds(self) -> float | None:
        """How long it ran, or has run, without the pauses between its runs."""
        start, end = self.status.start_time, self.status.completion_time
        if start is None or self.phase in ("Interrupted", "Suspended"):
            return None
        return self.status.earlier_seconds + ((end or datetime.now(UTC)) - start).total_seconds()


@dataclass(frozen=True)
class LogFilter:
    task: str = ""
    """Such as `s0-map-00003.1`. The stage, the zeros, the index and the attempt are optional."""
    worker: str = ""

    def __post_init__(self) -> None:
        match = _TASK.fullmatch(self.task)
        if self.task and (match is None or match[2] not in _KINDS):
            raise ValueError(f"{self.task!r} is not a task, such as map-3 or s0-reduce-00001.2")

    @cached_property
    def _attempts(self) -> re.Pattern[str]:
        match = _TASK.fullmatch(self.task)
        assert match is not None
        stage, kind, index, attempt = match.groups()
        number = f"-0*{index.lstrip('0') or 0}" if index else r"(-\d+)?"
        return re.compile(rf"\[s{stage or '[0-9]+'}-{kind}{number}\.{attempt or '[0-9]+'}\]")

    def takes_worker(self, worker: str) -> bool:
        return self.worker in ("", worker)

    def takes_line(self, line: str) -> bool:
        return not self.task or self._attempts.match(line) is not None

    def takes_failure(self, failure: RecentFailure) -> bool:
        labels = (f"[{task}.{failure.attempt or 0}]" for task in failure.tasks)
        wanted = not self.task or any(map(self.takes_line, labels))
        return wanted and self.takes_worker(failure.worker)


class LogLine(NamedTuple):
    time: str
    """As RFC 3339 has it, or empty if it is not known."""
    text: str


class JobSource(Protocol):
    """Each method raises an `OSError` when the source cannot be read."""

    title: str

    def jobs(self) -> list[FoundJob]:
        """The latest first."""

    def find(self, key: str, namespace: str = "") -> FoundJob | None: ...

    def log_lines(self, job: FoundJob, wanted: LogFilter) -> Iterator[str]:
        """What workers have printed so far, worker by worker, without line endings."""

    def log_ends(self, job: FoundJob, wanted: LogFilter, count: int) -> dict[str, list[LogLine]]:
        """The last `count` of those lines, for each worker."""
