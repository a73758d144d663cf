"""The command that shows and clears a cache."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mapreduce_operator.cli import options
from mapreduce_operator.client.terminal import show

if TYPE_CHECKING:
    from mapreduce_operator.client.target import Target

_STEPS_SHOWN = 20


@options.target_flags(local=options.Local)
def cache(
    target: "Target",
    where: Annotated[
        str, typer.Argument(metavar="PATH|JOB.yaml", help="A cache, or a manifest that has one.")
    ],
    clear: Annotated[bool, typer.Option("--clear", help="Remove its entries.")] = False,
    unused_for: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="With --clear, only those unused for so long, as in 7d."),
    ] = None,
    volume: options.VolumeFolders = None,
    param: options.ParamValues = None,
    image: options.Image = None,
) -> None:
    """Show what a cache holds, or clear it."""
    from mapreduce.spec.base import check_duration, to_seconds
    from mapreduce_operator.api.manifest import read_manifest
    from mapreduce_operator.cli.text_table import table
    from mapreduce_operator.client.cache_contents import CacheAccess
    from mapreduce_operator.client.target import names_a_manifest
    from mapreduce_operator.client.units import counted, duration, size

    try:
        seconds = 0.0 if unused_for is None else to_seconds(check_duration(unused_for))
    except ValueError as error:
        raise typer.BadParameter(f"--unused-for: {error}") from None
    if seconds and not clear:
        raise typer.BadParameter("--unused-for applies only together with --clear")
    manifest = (
        read_manifest(Path(where), options.as_dict(param)) if names_a_manifest(where) else None
    )
    access = CacheAccess(target, manifest or where, options.as_volumes(volume), image)
    found = access.clear(seconds) if clear else access.contents()
    verb = "removed" if clear else "holds"
    show(f"{access.location}: {verb} {counted(found.files, 'file')}, {size(found.size)}")
    if latest := sorted(found.ages.items(), key=lambda each: each[1])[:_STEPS_SHOWN]:
        rows = [(job, step, f"{duration(int(age))} ago") for (job, step), age in latest]
        show(table([("JOB", "STEP", "LAST USED"), *rows]))
