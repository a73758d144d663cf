"""Commands that show jobs."""

from typing import Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.cli.terminal import say, show


def list_jobs(
    all_namespaces: options.AllNamespaces = False,
    output: options.Output = None,
    local: options.Local = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """List jobs, the latest first."""
    from mapreduce_operator.cli.describing import job_table
    from mapreduce_operator.cli.printing import as_list, print_resource
    from mapreduce_operator.client.target import Place

    place = Place(namespace, context, kubeconfig, local, all_namespaces)
    source = place.source()
    jobs = source.jobs()
    if output:
        print_resource(as_list([job.resource for job in jobs]), output)
    elif jobs:
        show(job_table(jobs, all_namespaces))
    else:
        where = "on this machine" if place.is_local else f"in {source.title}"
        say(f"No jobs {where}.")


def status(
    job: options.Job,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Show progress, and exit with the result.")
    ] = False,
    output: options.Output = None,
    local: options.Local = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show a job's progress, totals, counters and failures."""
    from mapreduce_operator.cli.describing import status_text
    from mapreduce_operator.cli.printing import print_resource
    from mapreduce_operator.cli.remote import wait_for
    from mapreduce_operator.client.target import Place

    source, found = Place(namespace, context, kubeconfig, local).find(job)
    if watch:
        wait_for(source.watch(found), output)
    if output:
        print_resource(found.resource, output)
    else:
        show(status_text(found))


def logs(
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
    local: options.Local = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show what tasks printed, and each failure's traceback."""
    from mapreduce_operator.cli.describing import failure_reports
    from mapreduce_operator.client.job_source import LogFilter
    from mapreduce_operator.client.target import Place

    try:
        wanted = LogFilter(task, worker)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    source, found = Place(namespace, context, kubeconfig, local).find(job)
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


def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")
    ] = 8765,
    all_namespaces: options.AllNamespaces = False,
    local: Annotated[bool, typer.Option("--local", help="Leave out the cluster.")] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Serve the status page on loopback. It shows the cluster and the runs on this machine."""
    from mapreduce_operator.client.errors import CommandError
    from mapreduce_operator.client.local_runs import LocalRuns
    from mapreduce_operator.client.target import Place
    from mapreduce_operator.ui.http_server import serve

    place, cluster = Place(namespace, context, kubeconfig, local, all_namespaces), None
    try:
        cluster = None if place.is_local else place.cluster()
    except CommandError as error:
        if place != Place():
            raise
        say(f"Showing only runs on this machine: {error}")
    serve(LocalRuns(), cluster, port)
