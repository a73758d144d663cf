"""Commands that read and write data."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.cli.terminal import say


def cat(
    job: Annotated[
        str,
        typer.Argument(
            metavar="JOB|PATH",
            help="A job's name or manifest, or a path such as pvc://data/out or ./out.",
            autocompletion=options.job_names,
        ),
    ],
    image: options.Image = None,
    local: options.Local = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Print a job's output, in any format, from wherever it is."""
    from mapreduce_operator.cli.print_parts import print_parts
    from mapreduce_operator.client.output_files import files_at, files_of_job
    from mapreduce_operator.client.target import Place, names_a_path

    place = Place(namespace, context, kubeconfig, local)
    find = files_at if names_a_path(job) else files_of_job
    with contextlib.closing(find(place, job, image)) as files:
        print_parts(files)


def cp(
    source: Annotated[
        str, typer.Argument(metavar="FROM", help="A file or folder, here or on pvc://CLAIM/.")
    ],
    destination: Annotated[
        str,
        typer.Argument(metavar="TO", help="The other side. A folder's contents go directly in it."),
    ],
    create: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Make the claim, with this size, if it is missing."),
    ] = None,
    image: options.Image = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Copy files to or from a claim. Files of the same name are replaced."""
    from mapreduce_operator.client.output_files import location_of
    from mapreduce_operator.client.target import Place
    from mapreduce_operator.client.units import counted, size

    origin, target = location_of(source), location_of(destination)
    if {origin.scheme, target.scheme} != {"", "pvc"}:
        raise typer.BadParameter("one side must be pvc://CLAIM/..., and the other a path here")
    if not origin.scheme and not Path(source).exists():
        raise typer.BadParameter(f"{source} does not exist")
    from mapreduce_operator.client.cluster.archive import unpack
    from mapreduce_operator.client.cluster.claim_files import ClaimFiles
    from mapreduce_operator.client.cluster.claim_pod import create_claim

    jobs = Place(namespace, context, kubeconfig).cluster()
    claim = ClaimFiles(jobs.connection, jobs.namespace, image)
    if origin.scheme:
        with claim.reading(origin) as stream:
            files, total = unpack(stream, destination)
    else:
        if create:
            create_claim(jobs.connection, jobs.namespace, target.authority, create)
        files, total = claim.upload(Path(source), target)
    say(f"copied {counted(files, 'file')}, {size(total)}")
