"""A bucket behind the proxy, and what a job costs there."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import boto3
import psutil

from benchmarks.engines import job_spec, mapreduce_run
from benchmarks.environments import script_variables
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


class Runs(NamedTuple):
    disk: Run
    s3: Run
    floor: Run


@dataclass
class Bucket:
    root: Any
    """A folder that is reached without the proxy."""
    environment: dict[str, str]
    server: psutil.Process
    proxy: psutil.Process
    log: Path

    def upload(self, source: Path) -> None:
        def write(file: Path) -> None:
            (self.root / source.name).write({file.name: file.read_bytes()})

        # A SeaweedFS that has just started fails some of several writes at once.
        files = sorted(source.iterdir())
        list(map(write, files[:100]))
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(write, files[100:]))

    def _server_seconds(self) -> list[float]:
        return [sum(process.cpu_times()[:2]) for process in (self.server, self.proxy)]

    def _measure(self, command: list[str], scratch: Path) -> Run:
        before, logged = self._server_seconds(), self.log.stat().st_size
        own = {k: v for k, v in script_variables(scratch).items() if not k.startswith("AWS_")}
        usage = measure(command, scratch, own | self.environment, _TIMEOUT)
        server, proxy = (b - a for a, b in zip(before, self._server_seconds(), strict=True))
        turns = self.log.read_bytes()[logged:].splitlines()
        requests = sum(turn.endswith(b" HTTP/1.1") for turn in turns)
        return Run(usage.seconds, server, proxy, requests, usage.peak_mib)

    def run(self, workload: str, source: Path | str, output: Path | str) -> Run:
        with tempfile.TemporaryDirectory() as name:
            command = mapreduce_run(job_spec(Case(OURS, workload), source, output), Path(name))
            run = self._measure([*command, "--workers", str(WORKERS)], Path(name))
        print(f"{workload} from {source}: {run.seconds:.2f} s", file=sys.stderr)
        return run

    def run_floor(self, source: Path, parts: dict[str, bytes]) -> Run:
        root = self.root.path.removeprefix("s3://")
        with tempfile.TemporaryDirectory() as name:
            fetched = [f"{root}/{source.name}/{file.name}" for file in sorted(source.iterdir())]
            stored = [(f"{root}{name}/{part}", len(data)) for part, data in parts.items()]
            (moves := Path(name, "moves.json")).write_text(json.dumps([fetched, stored]))
            command = [sys.executable, "-m", "benchmarks.s3.floor", str(WORKERS), str(moves)]
            return self._measure(command, Path(name))

    def run_all(self, workload: str, source: Path) -> Runs:
        """The disk and the bucket must give the same bytes."""
        with tempfile.TemporaryDirectory() as name:
            local = Path(name, "output")
            stored = self.root / local.parent.name
            disk = self.run(workload, source, local)
            s3 = self.run(workload, (self.root / source.name).path, stored.path)
            expected = {path.name: path.read_bytes() for path in local.glob("part-*")}
        found = stored.read()
        if not found.pop("_SUCCESS", None) or found != expected or not any(found.values()):
            raise WrongOutputError(f"{stored.path} differs from the output on the disk")
        return Runs(disk, s3, self.run_floor(source, expected))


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
                root = server.new_folder()
                # Unlike the tests' client, this one sends a failed request again.
                keys = environment["AWS_ACCESS_KEY_ID"], environment["AWS_SECRET_ACCESS_KEY"]
                session = boto3.Session(*keys, region_name=environment["AWS_DEFAULT_REGION"])
                root.client = session.client("s3", endpoint_url=server.endpoint)
                yield Bucket(root, environment, weed, psutil.Process(proxy.pid), log)
            finally:
                proxy.kill()
