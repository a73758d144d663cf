"""Commands that change a job."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.errors import CommandError


def suspend(
    job: options.Job,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Free a job's pods, and keep what it has finished."""
    _change(job, {"suspend": True}, "suspended", namespace, context, kubeconfig)


def resume(
    job: options.Job,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Let a suspended job go on."""
    _change(job, {"suspend": False}, "resumed", namespace, context, kubeconfig)


def scale(
    job: options.Job,
    workers: Annotated[
        int,
        typer.Option(
            "--workers", "--replicas", min=1, max=2000, metavar="N", help="How many workers."
        ),
    ],
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Change the number of a job's workers."""
    _change(job, {"workers": {"count": workers}}, "scaled", namespace, context, kubeconfig)


def delete(
    jobs: options.Jobs,
    local: options.Local = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Delete jobs, with their pods and plans. Their output stays."""
    from mapreduce_operator.cli.remote import report_change
    from mapreduce_operator.client.target import Place

    place = Place(namespace, context, kubeconfig, local)
    # All are found first, so that one wrong name deletes nothing.
    found = {job.uid: (source, job) for source, job in map(place.find, jobs)}
    for source, job in found.values():
        source.delete(job)
        report_change(job, "deleted")


def _change(
    name: str,
    spec: dict[str, Any],
    what: str,
    namespace: str | None,
    context: str | None,
    kubeconfig: Path | None,
) -> None:
    from mapreduce_operator.cli.remote import report_change
    from mapreduce_operator.client.local_runs import LocalRuns
    from mapreduce_operator.client.target import Place

    source, job = Place(namespace, context, kubeconfig).find(name, has_local_flag=False)
    if isinstance(source, LocalRuns):
        raise CommandError(
            f"only a job on a cluster can be {what}. Here, stop it with Ctrl-C and run it again, "
            "with any --workers"
        )
    if job.status.ended:
        raise CommandError(f"{job.name} has ended, so it cannot be {what}")
    report_change(source.change(job, spec), what)
