"""Runs one job in a namespace of its own, and notes when each of its pods comes and goes."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.outputs import WrongOutputError
from tests.support.kind.cluster import Cluster
from tests.support.kind.space import Space, eventually

_DEADLINE = 400
_POD_EVENT = (
    '{.type} {.object.metadata.name} {.object.spec.containers[0].resources.limits.memory}{"\\n"}'
)


@dataclass
class Pod:
    name: str
    memory_limit: str
    created: float
    deleted: float | None = None


class WatchedJob:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.pods: dict[str, Pod] = {}
        """Oldest first."""
        self.seconds = 0.0
        """From `kubectl apply` to the job's end."""
        self.ended = threading.Event()

    def run(self, expected: bytes, code: Any, **spec: Any) -> None:
        start = time.monotonic()
        try:
            job = self.space.start(code, activeDeadlineSeconds=_DEADLINE, **spec)
            ending = "--for=jsonpath={.status.completionTime}"
            self.space.kubectl("wait", ending, f"mrj/{job.name}", f"--timeout={_DEADLINE + 30}s")
        finally:
            self.ended.set()
        self.seconds = time.monotonic() - start
        if b"".join(job.wait().succeeded().parts.values()) != expected:
            raise WrongOutputError(f"{job.output} has the wrong bytes")
        eventually(lambda: all(pod.deleted for pod in list(self.pods.values())), "its pods to go")

    @property
    def pod_seconds(self) -> float:
        """With the time that pods take to start and to go."""
        return sum(pod.deleted - pod.created for pod in self.pods.values() if pod.deleted)

    def follow(self, events: Iterator[str]) -> None:
        for line in events:
            change, name, limit = line.rstrip("\n").split(" ")
            pod = self.pods.setdefault(name, Pod(name, limit, time.monotonic()))
            if change == "DELETED":
                pod.deleted = time.monotonic()


@contextmanager
def new_space(cluster: Cluster) -> Iterator[Space]:
    space = Space(cluster)
    try:
        yield space
    finally:
        space.delete()


@contextmanager
def watched_job(cluster: Cluster, source: bytes) -> Iterator[WatchedJob]:
    with new_space(cluster) as space:
        space.write({"in": source})
        job = WatchedJob(space)
        command = ["kubectl", "--kubeconfig", cluster.kubeconfig, "--namespace", space.name]
        command += ["get", "pods", "--watch", "--output-watch-events", f"-o=jsonpath={_POD_EVENT}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
            following = threading.Thread(target=job.follow, args=[watch.stdout])
            following.start()
            try:
                yield job
            finally:
                watch.terminate()
                following.join()
