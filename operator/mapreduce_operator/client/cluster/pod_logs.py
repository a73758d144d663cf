"""The logs of a job's worker pods."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from mapreduce.protocol.log_times import split_time
from mapreduce_operator.api.labels import JOB_UID_LABEL, WORKER_CONTAINER, WORKER_LABEL
from mapreduce_operator.client.cluster.connection import READ_SECONDS, ClusterError, Connection
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.job_source import FoundJob, LogFilter, LogLine
from mapreduce_operator.kube.apiserver.objects import PODS

MOST_FOLLOWED = 100
POLL_SECONDS = 0.5
_CONTAINER_GONE = b"unable to retrieve container logs for "
"""The kubelet sends this as the log itself, while a pod is being removed."""


def so_far(connection: Connection, job: FoundJob, wanted: LogFilter) -> Iterator[str]:
    for pod in _started_pods(connection, job, wanted):
        yield from filter(wanted.takes_line, _lines(connection, job, pod, follow=False))


def ends(
    connection: Connection, job: FoundJob, wanted: LogFilter, count: int
) -> dict[str, list[LogLine]]:
    # One task's lines may lie anywhere in a pod's log.
    query = {"timestamps": "true"} | ({} if wanted.task else {"tailLines": str(count)})
    found = {}
    for pod, worker in _started_pods(connection, job, wanted).items():
        lines = (
            LogLine(*split_time(each)) for each in _lines(connection, job, pod, False, **query)
        )
        found[worker] = list(deque((each for each in lines if wanted.takes_line(each.text)), count))
    return found


def following(
    connection: Connection, job: FoundJob, wanted: LogFilter, is_over: Callable[[], bool]
) -> Iterator[str]:
    lines: queue.Queue[str | ClusterError] = queue.Queue(10_000)
    readers: dict[str, threading.Thread] = {}

    def read(pod: str) -> None:
        try:
            for line in filter(wanted.takes_line, _lines(connection, job, pod, follow=True)):
                lines.put(line)
        except ClusterError as error:
            lines.put(error)

    over = False
    while not (over and lines.empty()):
        over = is_over()
        pods = _started_pods(connection, job, wanted)
        if len(pods) > MOST_FOLLOWED:
            raise CommandError(f"{len(pods)} pods are too many to follow: choose one with --worker")
        for pod in set(pods) - readers.keys():
            readers[pod] = threading.Thread(target=read, args=(pod,), daemon=True)
            readers[pod].start()
        until = time.monotonic() + POLL_SECONDS
        with contextlib.suppress(queue.Empty):
            while (left := until - time.monotonic()) > 0:
                if isinstance(item := lines.get(timeout=left), ClusterError):
                    raise item
                yield item


def _started_pods(connection: Connection, job: FoundJob, wanted: LogFilter) -> dict[str, str]:
    """Each one's name, and its worker's."""
    selector = f"{JOB_UID_LABEL}={job.uid},{WORKER_LABEL}"
    return {
        pod["metadata"]["name"]: pod["metadata"]["labels"][WORKER_LABEL]
        for pod in connection.each(PODS, job.namespace, labelSelector=selector)
        if pod["status"]["phase"] != "Pending"
        and wanted.takes_worker(pod["metadata"]["labels"][WORKER_LABEL])
    }


def _lines(
    connection: Connection, job: FoundJob, pod: str, follow: bool, **query: str
) -> Iterator[str]:
    path, timeout = PODS.path(job.namespace, pod, "log"), None if follow else READ_SECONDS
    try:
        for line in connection.lines(
            path, timeout, container=WORKER_CONTAINER, follow=str(follow).lower(), **query
        ):
            if not line.startswith(_CONTAINER_GONE):
                yield line.decode(errors="replace")
    except ClusterError as error:
        if error.code in (401, 403):
            raise
        # A pod that has just gone is no news, and one on a dead node must not hide the others.
        if error.code not in (400, 404):
            yield f"cannot read the log of {pod}: {error}"
