"""Commands that read and write data."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.terminal import say

if TYPE_CHECKING:
    from mapreduce.spec.paths import Location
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
        str,
        typer.Argument(metavar="FROM", help="A file or folder: here, on a claim or in a store."),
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
    """Copy files to or from a claim or a store. Files of the same name are replaced."""
    from mapreduce_operator.client.output_files import location_of
    from mapreduce_operator.client.units import counted, size

    read_from, write_to = location_of(source), location_of(destination)
    schemes = {read_from.scheme, write_to.scheme}
    if schemes != {"", "pvc"} and (schemes == {""} or schemes & {"pvc", "node", "code", "step"}):
        raise typer.BadParameter(
            "one side must be pvc://CLAIM/... and the other a path here, or one must be a store "
            "such as s3:// and the other a store or a path here"
        )
    if not read_from.scheme and not Path(source).exists():
        raise typer.BadParameter(f"{source} does not exist")
    if "pvc" in schemes:
        files, total = _copy_with_claim(target, read_from, write_to, create, image)
    elif create:
        raise typer.BadParameter("--create applies only to a claim")
    else:
        from mapreduce_operator.client.store_copy import copy

        files, total = copy(read_from, write_to)
    say(f"copied {counted(files, 'file')}, {size(total)}")


def _copy_with_claim(
    target: "Target", source: "Location", to: "Location", create: str | None, image: str | None
) -> tuple[int, int]:
    from mapreduce_operator.client.cluster.archive import extract_tar
    from mapreduce_operator.client.cluster.claim_files import ClaimFiles
    from mapreduce_operator.client.cluster.claim_pod import create_claim

    jobs = target.cluster()
    claim = ClaimFiles(jobs.connection, jobs.namespace, image)
    if source.scheme:
        with claim.reading(source) as stream:
            return extract_tar(stream, to.path)
    if create:
        create_claim(jobs.connection, jobs.namespace, to.authority, create)
    return claim.upload(Path(source.path), to)
