"""Where a run on one machine keeps its resource, plans, logs and intermediate data."""

import contextlib
import hashlib
import os
import shutil
import socket
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mapreduce.protocol.log_times import split_time
from mapreduce.shortages import describe_shortage
from mapreduce_operator.api.resource import MapReduceJob

RUNS_KEPT = 50


class AlreadyRunningError(Exception):
    pass


def runs_folder() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return Path(os.environ.get("MAPREDUCE_HOME") or state / "mapreduce").absolute() / "runs"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, job: MapReduceJob, base: Path) -> "RunFolder":
        """A run is the same as an earlier one if it has the same name, folder and output."""
        output = job.spec.locate(job.spec.output.path)
        key = hashlib.sha256(os.fsencode(f"{base}\0{output}")).hexdigest()[:8]
        return cls(runs_folder() / f"{job.metadata.name[:100]}-{key}")

    @classmethod
    def all(cls) -> list["RunFolder"]:
        """The latest first."""
        found = []
        for resource in runs_folder().glob("*/job.json"):
            with contextlib.suppress(FileNotFoundError):
                found.append((resource.stat().st_mtime, resource.parent))
        return [cls(path) for _, path in sorted(found, reverse=True)]

    @property
    def home(self) -> str:
        return f"{socket.gethostname()}:{self.path}"

    def knows_as_ended(self, home: str) -> bool:
        """Of another run, by its `home`. One that had this same folder is over."""
        host, _, path = home.partition(":")
        other = RunFolder(Path(path))
        return host == socket.gethostname() and (other == self or not other.is_running())

    @property
    def plans(self) -> Path:
        return self.path / "plans"

    @property
    def scratch(self) -> Path:
        return self.path / "scratch"

    @property
    def logs(self) -> Path:
        """Holds `WORKER.log` for each worker."""
        return self.path / "logs"

    def load(self) -> MapReduceJob | None:
        try:
            return MapReduceJob.model_validate_json((self.path / "job.json").read_bytes())
        except FileNotFoundError:
            return None

    def save(self, job: MapReduceJob) -> None:
        write_whole(self.path / "job.json", job.model_dump_json(exclude_none=True).encode())

    def forget_status(self) -> None:
        (self.path / "job.json").unlink(missing_ok=True)

    def describe(self, error: OSError) -> str | None:
        """With its remedy, if the error says that something has run out."""
        return describe_shortage(error, str(self.path.parent.parent), on_cluster=False)

    @contextlib.contextmanager
    def explaining_shortages(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if shortage := self.describe(error):
                raise OSError(shortage) from error
            raise

    def is_running(self) -> bool:
        import fcntl  # Not at the top, since commands on Windows load this module.

        try:
            with open(self.path / "lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        import fcntl

        self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
        with open(self.path / "lock", "wb") as lock:
            # `is_running` holds the lock for an instant.
            for _ in range(20):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.01)
            else:
                raise AlreadyRunningError("this job is already running on this machine")
            yield

    def reset(self) -> None:
        self.forget_status()
        for folder in (self.plans, self.scratch, self.logs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)

    def remove(self) -> None:
        with self.locked():
            shutil.rmtree(self.path)


def forget_old_runs() -> None:
    for run in RunFolder.all()[RUNS_KEPT:]:
        # Another run may be removing the same folder. What is left never spoils a job's result.
        with contextlib.suppress(AlreadyRunningError, OSError):
            run.remove()


def new_lines(logs: Iterable[Path], offsets: dict[Path, int]) -> Iterator[str]:
    """The whole lines that each log has past its offset, which moves on."""
    for log in logs:
        with contextlib.suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(offsets.setdefault(log, 0))
            while (line := file.readline()).endswith(b"\n"):
                offsets[log] += len(line)
                yield split_time(line[:-1].decode(errors="replace"))[1]


def write_whole(path: Path, data: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
