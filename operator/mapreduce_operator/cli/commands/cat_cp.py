"""Commands that read and write data."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.terminal import say

if TYPE_CHECKING:
    from mapreduce_operator.client.target import Target


@options.target_flags(local=options.Local)
def cat(
    target: "Target",
    job: Annotated[
        str,
        typer.Argument(
            metavar="JOB|PATH",
            help="A job's name or manifest, or a path such as pvc://data/out or ./out.",
            autocompletion=options.job_names,
        ),
    ],
    image: options.Image = None,
) -> None:
    """Print a job's output, in any format, from wherever it is."""
    from mapreduce_operator.cli.print_parts import print_parts
    from mapreduce_operator.client.output_files import files_at, files_of_job
    from mapreduce_operator.client.target import names_a_path

    find = files_at if names_a_path(job) else files_of_job
    with contextlib.closing(find(target, job, image)) as files:
        print_parts(files)


@options.target_flags()
def cp(
    target: "Target",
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
) -> None:
    """Copy files to or from a claim. Files of the same name are replaced."""
    from mapreduce_operator.client.output_files import location_of
    from mapreduce_operator.client.units import counted, size

    read_from, write_to = location_of(source), location_of(destination)
    if {read_from.scheme, write_to.scheme} != {"", "pvc"}:
        raise typer.BadParameter("one side must be pvc://CLAIM/..., and the other a path here")
    if not read_from.scheme and not Path(source).exists():
        raise typer.BadParameter(f"{source} does not exist")
    from mapreduce_operator.client.cluster.archive import extract_tar
    from mapreduce_operator.client.cluster.claim_files import ClaimFiles
    from mapreduce_operator.client.cluster.claim_pod import create_claim

    jobs = target.cluster()
    claim = ClaimFiles(jobs.connection, jobs.namespace, image)
    if read_from.scheme:
        with claim.reading(read_from) as stream:
            files, total = extract_tar(stream, destination)
    else:
        if create:
            create_claim(jobs.connection, jobs.namespace, write_to.authority, create)
        files, total = claim.upload(Path(source), write_to)
    say(f"copied {counted(files, 'file')}, {size(total)}")
