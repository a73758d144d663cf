"""What a command prints of its job, and the exit code that goes with it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import typer

from mapreduce_operator.api.status import JobStatus
from mapreduce_operator.api.yaml_documents import as_yaml
from mapreduce_operator.cli.job_text import summary
from mapreduce_operator.cli.options import Format
from mapreduce_operator.client.errors import FAILED, INTERRUPTED, CommandError
from mapreduce_operator.client.job_analysis import JobAnalysis
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.terminal import say, show


def as_list(resources: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {"apiVersion": "v1", "kind": "List", "items": resources}


def print_resource(resource: Mapping[str, Any], output: Format) -> None:
    if output is Format.JSON:
        print(json.dumps(resource, indent=2, default=str), flush=True)
    else:
        print(as_yaml(resource), end="", flush=True)


def exit_with_result(
    resource: Mapping[str, Any], status: JobStatus, output: Format | None, seconds: float | None
) -> NoReturn:
    say(summary(status, seconds))
    if output:
        print_resource(resource, output)
    raise typer.Exit(0 if status.phase == "Succeeded" else FAILED)


def report_change(
    job: FoundJob, what: str, output: Format | None = None, *, quietly: bool = False
) -> None:
    """With `quietly`, stdout is left for the result that follows."""
    tell = say if output else partial(show, flush=True)
    tell(f"mapreducejob/{job.name} {what}")
    if output and not quietly:
        print_resource(job.resource, output)


def wait_for(states: Iterable[FoundJob], output: Format | None) -> NoReturn:
    from mapreduce_operator.client.progress import showing_progress

    try:
        with showing_progress() as watcher:
            for job in states:
                watcher.progress(job.status)
    except KeyboardInterrupt:
        say("Stopped watching. The job goes on.")
        raise typer.Exit(INTERRUPTED) from None
    if job.interrupted:
        raise CommandError(f"{job.name} was interrupted: {job.message}")
    for warning in JobAnalysis(job).warnings:
        say(f"Warning: {warning}")
    exit_with_result(job.resource, job.status, output, job.seconds)
