"""Commands for writing a job. None needs a cluster."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.errors import refuse_on_windows
from mapreduce_operator.client.terminal import show


def init(
    folder: Annotated[Path, typer.Argument(metavar="NAME", help="The folder to write in.")],
) -> None:
    """Write a small project: code, a manifest, data and a test."""
    from mapreduce_operator.cli.starter import write_project

    files = write_project(folder)
    show(
        f"Wrote {', '.join(files)}.\n\n"
        "On this machine:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  mapreduce run job.yaml\n"
        "  mapreduce cat job.yaml --local\n\n"
        "On a cluster:\n"
        "  mapreduce cp data/input pvc://data/input --create 1Gi\n"
        "  mapreduce submit job.yaml --wait\n"
        "  mapreduce cat job.yaml"
    )


def validate(
    file: options.ManifestFile,
    volume: options.VolumeFolders = None,
    param: options.ParamValues = None,
) -> None:
    """Check a manifest and import its code, offline."""
    refuse_on_windows("loading a job's code")
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.client.run_locally import RunSettings
    from mapreduce_operator.client.validate import validate_job

    manifest = read_manifest(file, options.as_dict(param))
    unchecked = validate_job(manifest, RunSettings(options.as_volumes(volume)))
    show(f"{file} is valid" + (f", but its code is unchecked: {unchecked}" if unchecked else ""))


def render(
    file: options.ManifestFile,
    cache: options.CachePath = None,
    param: options.ParamValues = None,
    output: options.PrintAs = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Set metadata.namespace."),
    ] = None,
) -> None:
    """Print plain manifests, with local code packed. For kubectl apply and GitOps."""
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.submit_manifest import render_manifest
    from mapreduce_operator.client.with_cache import with_cache

    manifest = with_cache(read_manifest(file, options.as_dict(param)), cache, is_local=False)
    render_manifest(manifest, namespace, output)
