"""Commands that start a job."""

from pathlib import Path
from typing import Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.errors import refuse_on_windows


def run(
    invocation: typer.Context,
    file: options.ManifestFile,
    workers: options.Workers = None,
    sequential: options.Sequential = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start from the beginning, even after an interruption.")
    ] = False,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="N",
            help="Try the first N records of each input: print the result, and write nothing.",
        ),
    ] = None,
    volume: options.Volumes = None,
    param: options.Params = None,
    output: options.Output = None,
) -> None:
    """Run a job on this machine. After an interruption, it resumes."""
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.foreground import run_manifest
    from mapreduce_operator.client.local_job import RunSettings

    if sample and output:
        raise typer.BadParameter("--sample prints records on stdout, so it does not go with -o")
    manifest = read_manifest(file, options.as_dict(param))
    settings = RunSettings(options.as_volumes(volume), workers, sequential, fresh=fresh)
    if sample:
        refuse_on_windows("running a job on this machine")
        from mapreduce_operator.cli.sample import run_sample

        run_sample(manifest, settings, sample)
    run_manifest(manifest, settings, output, invocation.obj)


def submit(
    file: options.ManifestFile,
    wait: options.Wait = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace a job of this name even if it is running.")
    ] = False,
    param: options.Params = None,
    output: options.Output = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Run a job on a cluster, with its code packed. An ended job of this name is replaced."""
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.remote import submit_manifest
    from mapreduce_operator.client.target import Place

    manifest = read_manifest(file, options.as_dict(param))
    place = Place(namespace, context, kubeconfig)
    submit_manifest(manifest, place, wait=wait, replace=replace, output=output)


def retry(
    job: options.Job,
    wait: options.Wait = False,
    output: options.Output = None,
    local: options.Local = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Run a failed job again, with its manifest's corrections. Unchanged steps are kept."""
    from mapreduce_operator.cli.retrying import retry_job
    from mapreduce_operator.client.target import Place, names_a_manifest

    source, found = Place(namespace, context, kubeconfig, local).find(job)
    retry_job(source, found, Path(job) if names_a_manifest(job) else None, wait, output)
