"""Runs a failed job again from its last finished step, here or on a cluster."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from mapreduce_operator.api.manifest import Manifest, job_with_params, read_manifest
from mapreduce_operator.cli.foreground import run_manifest
from mapreduce_operator.cli.options import Format
from mapreduce_operator.cli.remote import report_change, wait_for
from mapreduce_operator.cli.terminal import say
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.job_source import JobView
from mapreduce_operator.client.local_job import RunSettings
from mapreduce_operator.client.local_runs import LocalRuns
from mapreduce_operator.client.run_origin import Origin

if TYPE_CHECKING:
    from mapreduce_operator.client.cluster.cluster_jobs import ClusterJobs


def retry_job(
    source: "LocalRuns | ClusterJobs",
    job: JobView,
    file: Path | None,
    wait: bool,
    output: Format | None,
) -> None:
    if job.phase != "Failed":
        raise CommandError(f"only a failed job can be retried, and {job.name} is {job.phase}")
    # Finished steps used these parameters, which may have come from flags.
    params = job.spec.get("params", {})
    corrected = replace(read_manifest(file, params), added_params=()) if file else None
    if corrected and params:
        say(f"keeping the failed job's params: {', '.join(map('='.join, params.items()))}")
    if isinstance(source, LocalRuns):
        origin = Origin.of(job.resource)
        stored = Manifest(job_with_params(job.resource, {}), Path(origin.base), [])
        workers = stored.job.spec.workers.count
        run_manifest(corrected or stored, RunSettings(origin.volumes, workers, retry=True), output)
    from mapreduce_operator.client.cluster.submitting import retry_on_cluster

    retried = retry_on_cluster(source, job, corrected)
    report_change(retried, "retried", output, quietly=wait)
    if wait:
        wait_for(source.watch(retried), output)
