"""Commands that start a job."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.errors import refuse_on_windows
from mapreduce_operator.client.terminal import show

if TYPE_CHECKING:
    from mapreduce_operator.client.target import Target


def run(
    invocation: typer.Context,
    file: options.ManifestFile,
    workers: options.WorkerCount = None,
    sequential: Annotated[
        bool,
        typer.Option(
            "--sequential", help="Run every task in this process, where breakpoint() works."
        ),
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start from the beginning, even after an interruption.")
    ] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Also show the lines of your code that took longest.")
    ] = False,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Try the first N records of each input: print the result, and write nothing.",
        ),
    ] = None,
    cache: options.CachePath = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only say what would run and why, and what would be reused."
        ),
    ] = False,
    volume: options.VolumeFolders = None,
    param: options.ParamValues = None,
    output: options.PrintAs = None,
) -> None:
    """Run a job on this machine. After an interruption, it resumes."""
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.run_manifest import run_manifest
    from mapreduce_operator.client.run_locally import RunSettings
    from mapreduce_operator.client.with_cache import with_cache

    if sample and output:
        raise typer.BadParameter("--sample prints records on stdout, so it does not go with -o")
    if dry_run and (sample or output):
        raise typer.BadParameter("--dry-run runs nothing, so it does not go with --sample or -o")
    manifest = with_cache(read_manifest(file, options.as_dict(param)), cache, is_local=True)
    settings = RunSettings(
        options.as_volumes(volume), workers, sequential, fresh=fresh, profile=profile
    )
    if dry_run:
        refuse_on_windows("loading a job's code")
        from mapreduce_operator.client.dry_run import foresee

        show("\n".join(foresee(manifest, settings)))
        return
    if sample:
        refuse_on_windows("running a job on this machine")
        from mapreduce_operator.cli.job_report import exit_with_result
        from mapreduce_operator.cli.print_parts import print_parts
        from mapreduce_operator.client.sample import run_sample

        began = time.monotonic()
        status = run_sample(manifest, settings, sample, print_parts)
        exit_with_result({}, status, None, time.monotonic() - began)
    run_manifest(manifest, settings, output, invocation.obj)


@options.target_flags()
def submit(
    target: "Target",
    file: options.ManifestFile,
    wait: options.Wait = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a job of this name even if it is running.")
    ] = False,
    cache: options.CachePath = None,
    param: options.ParamValues = None,
    output: options.PrintAs = None,
) -> None:
    """Run a job on a cluster, with its code packed. An ended job of this name is replaced."""
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.submit_manifest import submit_manifest
    from mapreduce_operator.client.with_cache import with_cache

    manifest = with_cache(read_manifest(file, options.as_dict(param)), cache, is_local=False)
    submit_manifest(manifest, target, output, wait=wait, replace=replace)


@options.target_flags(local=options.Local)
def retry(
    target: "Target", job: options.Job, wait: options.Wait = False, output: options.PrintAs = None
) -> None:
    """Run a failed job again, with its manifest's corrections. Unchanged steps are kept."""
    from mapreduce_operator.cli.job_report import report_change, wait_for
    from mapreduce_operator.cli.run_manifest import run_manifest
    from mapreduce_operator.client.local_runs import LocalRuns
    from mapreduce_operator.client.retry import corrected_manifest, local_retry
    from mapreduce_operator.client.target import names_a_manifest

    source, failed = target.find(job)
    corrected = corrected_manifest(failed, Path(job) if names_a_manifest(job) else None)
    if isinstance(source, LocalRuns):
        run_manifest(*local_retry(failed, corrected), output)
    from mapreduce_operator.client.cluster.submit import retry_on_cluster

    retried = retry_on_cluster(source, failed, corrected)
    report_change(retried, "retried", output, quietly=wait)
    if wait:
        wait_for(source.watch(retried), output)
