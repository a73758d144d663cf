"""Times jobs from `kubectl apply` to `Complete`, on a kind cluster that has the operator."""

import json
import subprocess
import time
import uuid
from dataclasses import dataclass
from typing import Any

from benchmarks.engines import job_spec, manifest
from benchmarks.measure import CommandError
from benchmarks.outputs import WrongOutputError
from benchmarks.results import Case
from benchmarks.suites import KIND_TASK_COUNTS, OURS

PARALLELISM = 3
_FOLDER = "benchmark"


@dataclass(frozen=True)
class Cluster:
    context: str
    namespace: str
    claim: str
    """A ReadWriteMany claim. The benchmark uses its folder `benchmark`."""
    image: str
    """The operator's image, already loaded. The plain Jobs run it too."""
    timeout: float

    def time(self, case: Case) -> float:
        tasks, name = KIND_TASK_COUNTS[case], f"benchmark-{uuid.uuid4().hex[:8]}"
        if case.engine != OURS:
            return self._complete(self._job(name, tasks, ["python", "-c", "pass"]))[0]
        fill = f"cd /claim && rm -rf {_FOLDER} && mkdir -m 777 {_FOLDER} && "
        fill += f"seq -f %06g {tasks} > {_FOLDER}/input"
        self._complete(self._job(f"{name}-input", 1, ["sh", "-c", fill], mount=True))
        folder = f"pvc://{self.claim}/{_FOLDER}"
        spec = job_spec(Case(OURS, "empty-maps"), f"{folder}/input", f"{folder}/output")
        spec["workers"] = {"count": min(tasks, PARALLELISM)}
        seconds, status = self._complete(manifest(name, spec))
        counts = status["steps"][0]["map"]["completed"], status["statistics"]["outputRecords"]
        if counts != (tasks, tasks):
            raise WrongOutputError(f"map tasks and output records were {counts}, not {tasks}")
        return seconds

    def _job(self, name: str, tasks: int, command: list[str], mount: bool = False) -> str:
        container: dict[str, Any] = {"name": "task", "image": self.image, "command": command}
        container["imagePullPolicy"] = "Never"
        pod: dict[str, Any] = {"restartPolicy": "Never", "containers": [container]}
        if mount:
            pod["volumes"] = [{"name": "claim", "persistentVolumeClaim": {"claimName": self.claim}}]
            container["volumeMounts"] = [{"name": "claim", "mountPath": "/claim"}]
        spec: dict[str, Any] = {"template": {"spec": pod}}
        if tasks > 1:
            spec |= {"completionMode": "Indexed", "completions": tasks, "parallelism": PARALLELISM}
        resource = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
        return json.dumps(resource | {"spec": spec})

    def _complete(self, resource: str) -> tuple[float, Any]:
        start = time.perf_counter()
        self._kubectl(resource, "apply")
        try:
            wait = ["wait", "--for=condition=Complete", f"--timeout={self.timeout:g}s"]
            finished = self._kubectl(resource, *wait, "--output=json")
            return time.perf_counter() - start, json.loads(finished)["status"]
        finally:
            # The next measurement must not share the machine with this one's pods.
            self._kubectl(resource, "delete", "--cascade=foreground")

    def _kubectl(self, resource: str, *arguments: str) -> str:
        command = ["kubectl", "--context", self.context, "--namespace", self.namespace]
        done = subprocess.run(
            [*command, *arguments, "--filename=-"], input=resource, capture_output=True, text=True
        )
        if done.returncode:
            raise CommandError(f"kubectl {arguments[0]}: {done.stderr}")
        return done.stdout
