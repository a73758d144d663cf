"""The commands."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mapreduce_operator.local.nursery import Nursery

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def mapreduce() -> None:
    """Run MapReduce jobs on this machine and on Kubernetes."""


@app.command()
def run(
    file: Path,
    workers: Annotated[int | None, typer.Option(min=1)] = None,
    sequential: bool = False,
    volume: list[str] | None = None,
    param: list[str] | None = None,
    output: Annotated[str | None, typer.Option("-o")] = None,
) -> None:
    """Run a job on this machine."""
    nursery = None if sequential else Nursery()
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.api.resource import ManifestError
    from mapreduce_operator.local.request import LocalRequest, Watcher
    from mapreduce_operator.local.run import run_here

    class Plain(Watcher):
        def note(self, message: str) -> None:
            print(message, file=sys.stderr)

        def printed(self, lines: str) -> None:
            sys.stderr.write(lines)

    try:
        manifest = read_manifest(file, dict(p.split("=", 1) for p in param or []))
    except ManifestError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(2) from None
    volumes = {name: Path(folder) for name, folder in (v.split("=", 1) for v in volume or [])}
    request = LocalRequest(manifest.job, manifest.base, volumes, None, workers, sequential)
    job = run_here(request, Plain(), nursery)
    assert job.status is not None
    print(f"{job.status.phase}: {job.status.message}", file=sys.stderr)
    if output:
        print(json.dumps(job.to_manifest(), indent=2))
    raise typer.Exit(0 if job.status.phase == "Succeeded" else 1)
