"""Commands that change a job."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.errors import CommandError

if TYPE_CHECKING:
    from mapreduce_operator.client.target import Target


@options.target_flags()
def suspend(target: "Target", job: options.Job) -> None:
    """Free a job's pods, and keep what it has finished."""
    _change(target, job, {"suspend": True}, "suspended")


@options.target_flags()
def resume(target: "Target", job: options.Job) -> None:
    """Let a suspended job go on."""
    _change(target, job, {"suspend": False}, "resumed")


@options.target_flags()
def scale(
    target: "Target",
    job: options.Job,
    workers: Annotated[
        int,
        typer.Option(
            "--workers", "--replicas", min=1, max=2000, metavar="N", help="How many workers."
        ),
    ],
) -> None:
    """Change the number of a job's workers."""
    _change(target, job, {"workers": {"count": workers}}, "scaled")


@options.target_flags(local=options.Local)
def delete(target: "Target", jobs: options.Jobs) -> None:
    """Delete jobs, with their pods and plans. Their output stays."""
    from mapreduce_operator.cli.job_report import report_change

    # All are found first, so that one wrong name deletes nothing.
    found = {job.uid: (source, job) for source, job in map(target.find, jobs)}
    for source, job in found.values():
        source.delete(job)
        report_change(job, "deleted")


def _change(target: "Target", name: str, spec: dict[str, Any], what: str) -> None:
    from mapreduce_operator.cli.job_report import report_change
    from mapreduce_operator.client.local_runs import LocalRuns

    source, job = target.find(name, has_local_flag=False)
    if isinstance(source, LocalRuns):
        raise CommandError(
            f"only a job on a cluster can be {what}. Here, stop it with Ctrl-C and run it again, "
            "with any --workers"
        )
    if job.status.ended:
        raise CommandError(f"{job.name} has ended, so it cannot be {what}")
    report_change(source.change(job, spec), what)
