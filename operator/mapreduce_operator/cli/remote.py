"""Submits, prints or waits for a job, for someone at a terminal or in a script."""

from collections.abc import Iterable
from functools import partial
from typing import NoReturn

import typer

from mapreduce_operator.api.manifest import Manifest
from mapreduce_operator.api.yaml_documents import as_yaml
from mapreduce_operator.cli.options import Format
from mapreduce_operator.cli.printing import as_list, exit_with_result, print_resource
from mapreduce_operator.cli.progress import showing_progress
from mapreduce_operator.cli.terminal import say, show
from mapreduce_operator.client.code_config_map import pack
from mapreduce_operator.client.errors import INTERRUPTED, CommandError
from mapreduce_operator.client.job_source import JobView
from mapreduce_operator.client.target import Place


def print_manifest(
    manifest: Manifest, namespace: str | None = None, output: Format | None = None
) -> None:
    """All of `mapreduce render`, once the manifest is read."""
    resources = pack(manifest, Place(namespace).for_job(manifest.job.metadata).namespace).resources
    if output is Format.JSON:
        print_resource(as_list(resources) if len(resources) > 1 else resources[0], output)
    else:
        print(as_yaml(*resources), end="")


def submit_manifest(
    manifest: Manifest,
    place: Place,
    *,
    wait: bool = False,
    replace: bool = False,
    output: Format | None = None,
) -> None:
    """All of `mapreduce submit`, once the manifest is read."""
    from mapreduce_operator.client.cluster.submitting import submit_to_cluster

    jobs = place.for_job(manifest.job.metadata).cluster()
    job, outcome = submit_to_cluster(jobs, manifest, replace)
    report_change(job, outcome, output, quietly=wait)
    if wait:
        wait_for(jobs.watch(job), output)


def report_change(
    job: JobView, what: str, output: Format | None = None, *, quietly: bool = False
) -> None:
    """With `quietly`, stdout is left for the result that follows."""
    tell = say if output else partial(show, flush=True)
    tell(f"mapreducejob/{job.name} {what}")
    if output and not quietly:
        print_resource(job.resource, output)


def wait_for(states: Iterable[JobView], output: Format | None) -> NoReturn:
    try:
        with showing_progress() as watcher:
            for job in states:
                watcher.progress(job.status)
    except KeyboardInterrupt:
        say("Stopped watching. The job goes on.")
        raise typer.Exit(INTERRUPTED) from None
    if job.interrupted:
        raise CommandError(f"{job.name} was interrupted: {job.message}")
    exit_with_result(job.resource, job.status, output, job.seconds)
