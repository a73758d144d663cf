"""The MapReduceJobs of a cluster."""

import time
from collections.abc import Iterator
from datetime import datetime

import msgspec

from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.client.cluster import pod_logs
from mapreduce_operator.client.cluster.connection import ClusterError, Connection
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.job_source import FoundJob, LogFilter, LogLine
from mapreduce_operator.kube.apiserver.objects import JOBS, Json, without_managed_fields

WATCH_SECONDS = 30
OUTAGE_SECONDS = 300


def view_of(resource: Json) -> FoundJob:
    resource = without_managed_fields(resource)
    metadata = resource["metadata"]
    created = datetime.fromisoformat(metadata["creationTimestamp"])
    return FoundJob(resource, metadata["namespace"], metadata["name"], created)


def has_ended(job: FoundJob) -> bool:
    """A failed job whose `retry` was raised has not, though its status is yet to say so."""
    if not job.status.ended or not job.spec.get("retry"):
        return job.status.ended
    from mapreduce_operator.service.driver import needs_master

    return not needs_master(MapReduceJob.from_manifest(job.resource).spec, job.status)


class ClusterJobs:
    def __init__(self, connection: Connection, namespace: str, everywhere: bool = False) -> None:
        self.connection, self.namespace, self._everywhere = connection, namespace, everywhere
        scope = "all namespaces" if everywhere else f"namespace {namespace}"
        self.title = f"{scope} of {connection.context}"

    def jobs(self) -> list[FoundJob]:
        found = self.connection.each(JOBS, "" if self._everywhere else self.namespace)
        return sorted(map(view_of, found), key=lambda job: job.created, reverse=True)

    def find(self, key: str, namespace: str = "") -> FoundJob | None:
        found = key and self.connection.get(JOBS, namespace or self.namespace, key)
        return view_of(found) if found else None

    def watch(self, job: FoundJob) -> Iterator[FoundJob]:
        """Each state of the job, to its end. It outlasts an API server that is away for a while."""
        yield job
        heard, changes = time.monotonic(), self._changes(job)
        while not has_ended(job):
            try:
                latest = next(changes, None)
                if latest is None:
                    latest = self.find(job.key, job.namespace)
                    if latest is None or latest.uid != job.uid:
                        raise CommandError(f"{job.name} was deleted before it ended")
                    changes = self._changes(latest)
            except ClusterError as error:
                lasting = 400 <= error.code < 500 and error.code not in (410, 429)
                if lasting or time.monotonic() - heard > OUTAGE_SECONDS:
                    raise
                time.sleep(1)
            else:
                heard = time.monotonic()
                yield (job := latest)

    def _changes(self, job: FoundJob) -> Iterator[FoundJob]:
        for line in self.connection.lines(
            JOBS.path(job.namespace),
            2 * WATCH_SECONDS,
            watch="true",
            fieldSelector=f"metadata.name={job.name}",
            resourceVersion=job.resource["metadata"]["resourceVersion"],
            timeoutSeconds=str(WATCH_SECONDS),
        ):
            event = msgspec.json.decode(line)
            if event["type"] == "ERROR":
                raise ClusterError(event["object"]["code"], event["object"]["message"])
            if event["type"] != "MODIFIED":
                return
            yield view_of(event["object"])

    def log_lines(self, job: FoundJob, wanted: LogFilter) -> Iterator[str]:
        return pod_logs.so_far(self.connection, job, wanted)

    def log_ends(self, job: FoundJob, wanted: LogFilter, count: int) -> dict[str, list[LogLine]]:
        return pod_logs.ends(self.connection, job, wanted, count)

    def follow_log(self, job: FoundJob, wanted: LogFilter) -> Iterator[str]:
        def is_over() -> bool:
            latest = self.find(job.key, job.namespace)
            return latest is None or latest.uid != job.uid or has_ended(latest)

        return pod_logs.following(self.connection, job, wanted, is_over)

    def change(self, job: FoundJob, spec: Json) -> FoundJob:
        # With the UID, a later job of the same name refuses the patch.
        patch = {"metadata": {"uid": job.uid}, "spec": spec}
        return view_of(
            self.connection.patch(JOBS, job.namespace, job.name, "merge-patch+json", patch)
        )

    def delete(self, job: FoundJob) -> None:
        self.connection.delete(JOBS, job.namespace, job.name, preconditions={"uid": job.uid})
