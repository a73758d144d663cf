"""Commands that show jobs."""

from typing import TYPE_CHECKING, Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.terminal import say, show

if TYPE_CHECKING:
    from mapreduce_operator.client.target import Target


@options.target_flags(all_namespaces=options.AllNamespaces, local=options.Local)
def list_jobs(target: "Target", output: options.PrintAs = None) -> None:
    """List jobs, the latest first."""
    from mapreduce_operator.cli.job_report import as_list, print_resource
    from mapreduce_operator.cli.job_text import job_table

    source = target.source()
    jobs = source.jobs()
    if output:
        print_resource(as_list([job.resource for job in jobs]), output)
    elif jobs:
        show(job_table(jobs, target.all_namespaces))
    else:
        say("No jobs on this machine." if target.is_local else f"No jobs in {source.title}.")


@options.target_flags(local=options.Local)
def status(
    target: "Target",
    job: options.Job,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show progress, and exit with the result.")
    ] = False,
    output: options.PrintAs = None,
) -> None:
    """Show a job's progress, totals, counters and failures."""
    from mapreduce_operator.cli.job_report import print_resource, wait_for
    from mapreduce_operator.cli.job_text import status_text

    source, found = target.find(job)
    if watch:
        wait_for(source.watch(found), output)
    if output:
        print_resource(found.resource, output)
    else:
        show(status_text(found))


@options.target_flags(local=options.Local)
def logs(
    target: "Target",
    job: options.Job,
    task: Annotated[
        str,
        typer.Argument(
            metavar="TASK", help="Such as reduce, map-3, or s0-map-3.1 for one attempt."
        ),
    ] = "",
    worker: Annotated[str, typer.Option(metavar="ID", help="Only this worker, such as 1-0.")] = "",
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the job ends.")
    ] = False,
) -> None:
    """Show what tasks printed, and each failure's traceback."""
    from mapreduce_operator.cli.job_text import failure_reports
    from mapreduce_operator.client.job_source import LogFilter

    try:
        wanted = LogFilter(task, worker)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    source, found = target.find(job)
    printed = False
    for line in (source.follow_log if follow else source.log_lines)(found, wanted):
        printed = True
        show(line, flush=follow)
    if follow:
        found = source.find(found.key, found.namespace) or found
    failures = list(filter(wanted.takes_failure, found.status.failures))
    for report in failure_reports(failures):
        printed = True
        show(report)
    if found.phase == "Failed" and not found.status.failures:
        show(f"--- the job failed\n{found.message}")
    elif found.phase == "Succeeded" and failures:
        say("The job went on to succeed.")
    elif not printed:
        gone = found.namespace and found.status.ended
        why = "The job's pods have gone, and their logs" if gone else "Nothing was printed"
        say(f"{why}. No failure is recorded{' there' if task or worker else ''}.")


@options.target_flags(
    all_namespaces=options.AllNamespaces,
    local=Annotated[bool, typer.Option("--local", help="Leave out the cluster.")],
)
def ui(
    target: "Target",
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")
    ] = 8765,
) -> None:
    """Serve the status page on loopback. It shows the cluster and the runs on this machine."""
    from mapreduce_operator.client.local_runs import LocalRuns
    from mapreduce_operator.client.target import Target
    from mapreduce_operator.ui.http_server import serve

    cluster = None
    try:
        cluster = None if target.is_local else target.cluster()
    except CommandError as error:
        if target != Target():
            raise
        say(f"Showing only runs on this machine: {error}")
    serve(LocalRuns(), cluster, port)
