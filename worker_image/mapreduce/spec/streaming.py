"""How a step's commands are run, and how their lines are cut, partitioned and sorted."""

import re
from pathlib import PurePosixPath
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from mapreduce.spec.base import Model, PathText, Quantity

MAX_KEY_FIELDS = 30

_BOUND = r"([1-9][0-9]*)(?:\.([0-9]+))?([nr]*)"
_KEY_OPTION = re.compile(rf"\s*(?:-k\s*{_BOUND}(?:,{_BOUND})?|-(nr|n|r))(?=\s|$)")


class KeyField(NamedTuple):
    """One `-k` option. Numbers count from 1, and a last field or byte of 0 means to the end."""

    first_field: int = 1
    first_byte: int = 1
    last_field: int = 0
    last_byte: int = 0
    flags: str = ""


def parse_key_fields(options: str) -> list[KeyField]:
    fields, shared_flags, at = [], "", 0
    while options[at:].strip():
        match = _KEY_OPTION.match(options, at)
        if not match or int(match[2] or 1) == 0:
            raise ValueError(
                f"{options[at:].strip()!r} is not -n, -r or a key option such as -k2,2nr"
            )
        first, first_byte, flags, last, last_byte, more_flags, shared = match.groups("")
        if first:
            bounds = int(first), int(first_byte or 1), int(last or 0), int(last_byte or 0)
            fields.append(KeyField(*bounds, flags + more_flags))
        shared_flags, at = shared_flags + shared, match.end()
    if len(fields) > MAX_KEY_FIELDS:
        raise ValueError(f"there may be at most {MAX_KEY_FIELDS} -k options")
    if shared_flags and not fields:
        fields = [KeyField()]
    return [field._replace(flags=field.flags or shared_flags) for field in fields]


def _are_key_options(options: str) -> str:
    parse_key_fields(options)
    return options


def _stays_in_one_line(separator: str) -> str:
    if "\n" in separator or "\r" in separator:
        raise ValueError("a separator may not hold a line break")
    return separator


def _is_inside(name: str) -> str:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise ValueError(f"{name!r} must be a name inside the working folder")
    return name


def _are_variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name!r} cannot be an environment variable")
    return variables


KeyOptions = Annotated[str, Field(max_length=253), AfterValidator(_are_key_options)]
Joint = Annotated[str, Field(max_length=32), AfterValidator(_stays_in_one_line)]
Separator = Annotated[str, Field(min_length=1, max_length=32), AfterValidator(_stays_in_one_line)]
WorkingName = Annotated[PathText, AfterValidator(_is_inside)]


class LineCut(Model):
    """Where a printed line's key ends. A line with too few separators is all key."""

    separator: Separator = "\t"
    """What stands between fields. A tab by default."""
    key_fields: int = Field(1, ge=1, le=1_000_000)
    """How many fields make the key."""


class Archive(Model):
    file: WorkingName
    """A zip, jar or tar file: a name in `files`, or a file of the job's code."""
    folder: WorkingName
    """Where its contents appear in the commands' working folder."""


class HadoopSplits(Model):
    """Splits cut as Hadoop cuts them, and numbered as it does, the largest first."""

    tasks: int = Field(1, ge=1, le=200_000)
    """Cut the input into about this many splits, if its blocks give fewer."""
    min_size: Quantity = 1
    """The smallest split."""


class Streaming(Model):
    """Settings for a step that has a `command`."""

    map_output: LineCut = Field(default_factory=LineCut)
    """How the mapper's lines divide into key and value."""
    reduce_input_separator: Joint = "\t"
    """Between key and value in what the combiner and the reducer read. A tab by default."""
    reduce_output: LineCut = Field(default_factory=LineCut)
    """How the reducer's lines divide into key and value."""
    output_separator: Joint = "\t"
    """Between key and value in the step's output. A tab by default."""
    partition_by: KeyOptions | None = None
    """The fields of the key that choose its partition, such as `-k1,1`."""
    sort_by: KeyOptions | None = None
    """The order of the keys, such as `-k1,1 -k2,2nr`. By default, that of their bytes."""
    key_field_separator: Separator = "\t"
    """Between the fields that `partitionBy` and `sortBy` count. A tab by default."""
    ignore_exit_status: bool = False
    """Accept a command that exits with a status other than 0, as `grep` may."""
    env: Annotated[dict[str, str], AfterValidator(_are_variables)] | None = None
    """Environment variables for the commands alone."""
    archives: list[Archive] | None = Field(None, max_length=100)
    """Archives to unpack for the commands."""
    hadoop_splits: HadoopSplits | None = None
    """Split the input as Hadoop does, for mappers such as `wc` whose output depends on it."""
