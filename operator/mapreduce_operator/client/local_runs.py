"""The runs on this machine, past and present."""

import contextlib
import mmap
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import msgspec

from mapreduce.protocol.log_times import split_time
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.job_source import FoundJob, LogFilter, LogLine
from mapreduce_operator.client.run_paths import RunPaths
from mapreduce_operator.local.run_folder import (
    AlreadyRunningError,
    RunFolder,
    new_lines,
    runs_folder,
)

POLL_SECONDS = 0.25


class LocalRuns:
    title = "This machine"

    def __init__(self, base: Path | None = None) -> None:
        self._base = str(base or Path.cwd())

    def jobs(self) -> list[FoundJob]:
        return list(filter(None, map(_view, RunFolder.all())))

    def find(self, key: str, namespace: str = "") -> FoundJob | None:
        """By its folder's name, or by the job's: the latest from this folder, else the latest."""
        folders = RunFolder.all()
        if exact := [folder for folder in folders if folder.path.name == key]:
            return _view(exact[0])
        alike = (folder for folder in folders if folder.path.name.startswith(key[:100]))
        named = [job for job in map(_view, alike) if job and job.name == key]
        return max(
            named, key=lambda job: RunPaths.of(job.resource).base == self._base, default=None
        )

    def watch(self, job: FoundJob) -> Iterator[FoundJob]:
        """Each state of the job, to its end."""
        yield job
        while not (job.status.ended or job.interrupted):
            time.sleep(POLL_SECONDS)
            found = _view(_folder(job))
            if found is None or found.uid != job.uid:
                raise CommandError(f"the run of {job.name} was deleted or started afresh")
            yield (job := found)

    def log_lines(self, job: FoundJob, wanted: LogFilter) -> Iterator[str]:
        for log in _logs(job, wanted):
            with log.open(encoding="utf-8", errors="replace", newline="\n") as lines:
                texts = (split_time(line.rstrip("\n"))[1] for line in lines)
                yield from filter(wanted.takes_line, texts)

    def log_ends(self, job: FoundJob, wanted: LogFilter, count: int) -> dict[str, list[LogLine]]:
        ends = {}
        for log in _logs(job, wanted):
            taken = (line for line in _last_first(log) if wanted.takes_line(line.text))
            ends[log.stem] = list(islice(taken, count))[::-1]
        return ends

    def follow_log(self, job: FoundJob, wanted: LogFilter) -> Iterator[str]:
        offsets: dict[Path, int] = {}
        for _ in self.watch(job):
            yield from filter(wanted.takes_line, new_lines(_logs(job, wanted), offsets))

    def delete(self, job: FoundJob) -> None:
        try:
            _folder(job).remove()
        except AlreadyRunningError:
            raise CommandError(f"{job.name} is running: stop it with Ctrl-C first") from None


def _folder(job: FoundJob) -> RunFolder:
    return RunFolder(runs_folder() / job.key)


def _logs(job: FoundJob, wanted: LogFilter) -> list[Path]:
    return sorted(log for log in _folder(job).logs.glob("*.log") if wanted.takes_worker(log.stem))


def _last_first(log: Path) -> Iterator[LogLine]:
    """Its whole lines. It is read only as far back as they are taken."""
    if not log.stat().st_size:
        return
    with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = data.rfind(b"\n")
        while end >= 0:
            before = data.rfind(b"\n", 0, end)
            yield LogLine(*split_time(data[before + 1 : end].decode(errors="replace")))
            end = before


def _view(folder: RunFolder) -> FoundJob | None:
    # Asked first: a run that ends in between has stored its end by the time it is read.
    running, stored = folder.is_running(), folder.path / "job.json"
    with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
        resource = msgspec.json.decode(stored.read_bytes())
        status = resource.get("status", {})
        changed = datetime.fromtimestamp(stored.stat().st_mtime, UTC)
        created = datetime.fromisoformat(status["startTime"]) if "startTime" in status else changed
        ended = status.get("phase") in ("Succeeded", "Failed")
        interrupted = not (ended or running or folder.is_running())
        return FoundJob(resource, "", folder.path.name, created, interrupted)
    return None
