"""Runs whole jobs in a test's own folder. They read `in` and write `out` unless told otherwise."""

import json
import os
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil
import yaml

from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.local import worker_processes
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from mapreduce_operator.local.run_folder import RunFolder
from tests.support.preloaded import PreloadedProcess

MAPREDUCE = [sys.executable, "-m", "mapreduce_operator.cli"]


@dataclass
class Result:
    status: JobStatus
    output: Path
    log: str

    @property
    def parts(self):
        """Each output file's bytes, by its path in the output, without names that start with _."""
        files = sorted(path for path in self.output.rglob("*") if path.is_file())
        names = (path.relative_to(self.output).as_posix() for path in files)
        return {name: (self.output / name).read_bytes() for name in names if name[0] != "_"}

    @property
    def lines(self):
        return b"".join(self.parts.values()).decode().split("\n")[:-1]

    def succeeded(self):
        assert self.status.phase == "Succeeded", f"{self.status.message}\n{self.log}"
        assert (self.output / "_SUCCESS").exists()
        assert not (self.output / "_temporary").exists()
        return self

    def failed(self, *phrases):
        assert self.status.phase == "Failed"
        for phrase in phrases:
            assert phrase in self.status.message
        return self


class _Transcript(RunListener):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"

    def printed(self, lines):
        self.text += lines


def _preloaded_fork_server(requests, replies):
    words, environment = ["mapreduce.worker", "--fork-server"], worker_processes._environment()
    process = PreloadedProcess(words, [requests, replies, 2], environment, new_session=True)
    return process.pid, process.wait


class Running:
    """`mapreduce run`, in the background."""

    def __init__(self, manifest, flags, output):
        self._output = output
        job = MapReduceJob.from_manifest(yaml.safe_load(manifest.read_text()))
        self.folder = RunFolder.of(job, manifest.parent)
        self._stdout, self._stderr = manifest.with_suffix(".out"), manifest.with_suffix(".err")
        with self._stdout.open("w") as stdout, self._stderr.open("w") as stderr:
            words = [MAPREDUCE[-1], "run", str(manifest), "-o", "json", *flags]
            self.process = PreloadedProcess(
                words, [0, stdout.fileno(), stderr.fileno()], os.environ
            )

    @property
    def status(self):
        job = self.folder.load()
        return job.status if job else JobStatus()

    @property
    def log(self):
        return self._stderr.read_text()

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait(self):
        self.process.wait(timeout=120)
        text = self._stdout.read_text()
        assert text, self.log
        return Result(JobStatus.model_validate(json.loads(text)["status"]), self._output, self.log)


class JobFolder:
    """A `folder` for a test's data, and manifests that read and write it."""

    def default_paths(self, name):
        """The input and the output of the job with this name."""
        return "in", "out"

    def write(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    def manifest(self, code=None, *, name="test", **spec):
        source, output = self.default_paths(name)
        if isinstance(code, str):
            code = {"inline": textwrap.dedent(code)}
        if "inputs" not in (spec.get("steps") or [{}])[0]:
            spec.setdefault("inputs", [{"path": source}])
        spec["output"] = {"path": output, **spec.get("output", {})}
        return {
            "apiVersion": "mapreduce.dev/v1",
            "kind": "MapReduceJob",
            "metadata": {"name": name},
            "spec": ({"code": code} if code else {}) | spec,
        }


class Jobs(JobFolder):
    def __init__(self, folder):
        self.folder = folder
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for running in self._started:
            running.process.kill()
            running.process.wait()

    def run(self, code=None, *, processes=0, **spec):
        """With no `processes`, every task runs in this one, which is far quicker."""
        job = MapReduceJob.from_manifest(self.manifest(code, **spec))
        request = LocalRequest(job, self.folder, workers=processes or 1, sequential=not processes)
        transcript = _Transcript()
        with mock.patch.object(worker_processes, "_spawn", _preloaded_fork_server):
            status = run_request(request, transcript).status
        return Result(status, self._output(job.spec.output.path), transcript.text)

    def start(self, code=None, *, processes=2, **spec):
        manifest = self.manifest(code, **spec)
        path = self.folder / f"job-{len(self._started)}.yaml"
        path.write_text(yaml.safe_dump(manifest))
        output = self._output(manifest["spec"]["output"]["path"])
        self._started.append(Running(path, ["--workers", str(processes)], output))
        return self._started[-1]

    def _output(self, path):
        return self.folder / path.removeprefix("pvc://")
