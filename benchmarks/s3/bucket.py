"""A bucket behind the proxy, and what a job costs there."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.engines import job_spec, mapreduce_run
from benchmarks.environments import variables
from benchmarks.measure import measure
from benchmarks.outputs import WrongOutputError
from benchmarks.results import Case
from benchmarks.suites import OURS
from tests.support.s3 import free_ports, running_s3

DELAY, WORKERS = 0.030, 2
_TIMEOUT = 600


class Run(NamedTuple):
    seconds: float
    server_seconds: float
    proxy_seconds: float
    requests: float
    peak_mib: float


@dataclass
class Bucket:
    root: Any
    """A folder that is reached without the proxy."""
    environment: dict[str, str]
    server: psutil.Process
    proxy: psutil.Process
    log: Path

    def upload(self, source: Path) -> None:
        # One at a time: a SeaweedFS that has just started fails some of several writes at once.
        for file in source.iterdir():
            (self.root / source.name).write({file.name: file.read_bytes()})

    def _totals(self) -> list[float]:
        running = [sum(process.cpu_times()[:2]) for process in (self.server, self.proxy)]
        return [*running, self.log.read_bytes().count(b" HTTP/1.1\n")]

    def run(self, workload: str, source: Path | str, output: Path | str) -> Run:
        with tempfile.TemporaryDirectory() as name:
            scratch, before = Path(name), self._totals()
            command = mapreduce_run(job_spec(Case(OURS, workload), source, output), scratch)
            environment = {k: v for k, v in variables(scratch).items() if not k.startswith("AWS_")}
            command += ["--workers", str(WORKERS)]
            usage = measure(command, scratch, environment | self.environment, _TIMEOUT)
        server, proxy, requests = (b - a for a, b in zip(before, self._totals(), strict=True))
        print(f"{workload} from {source}: {usage.seconds:.2f} s", file=sys.stderr)
        return Run(usage.seconds, server, proxy, requests, usage.peak_mib)

    def run_on_both(self, workload: str, source: Path) -> tuple[Run, Run]:
        """On the disk and in the bucket, which must give the same bytes."""
        with tempfile.TemporaryDirectory() as name:
            local = Path(name, "output")
            stored = self.root / local.parent.name
            disk = self.run(workload, source, local)
            s3 = self.run(workload, (self.root / source.name).path, stored.path)
            expected = {path.name: path.read_bytes() for path in local.glob("part-*")}
        found = stored.read()
        if not found.pop("_SUCCESS", None) or found != expected or not any(found.values()):
            raise WrongOutputError(f"{stored.path} differs from the output on the disk")
        return disk, s3


@contextmanager
def distant_bucket(folder: Path) -> Iterator[Bucket]:
    log = folder / "requests"
    with running_s3(folder) as server, log.open("wb") as lines:
        (weed,), (port,) = psutil.Process().children(), free_ports(1)
        arguments = [str(port), server.endpoint.rpartition(":")[2], str(DELAY)]
        command = [sys.executable, "-m", "benchmarks.s3.proxy", *arguments]
        with subprocess.Popen(command, stdout=lines, stderr=subprocess.PIPE) as proxy:
            try:
                assert proxy.stderr and proxy.stderr.readline() == b"ready\n"
                environment = server.environment() | {
                    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"
                }
                yield Bucket(server.new_folder(), environment, weed, psutil.Process(proxy.pid), log)
            finally:
                proxy.kill()
