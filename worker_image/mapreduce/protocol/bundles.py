"""A *bundle* is some map tasks' output, which a leaving worker wrote to the output's store."""

from typing import Annotated

from msgspec import Meta, Struct

from mapreduce.protocol.work import AttemptId, Natural

MAX_BUNDLE_MAPS = 1024

BundleName = Annotated[str, Meta(pattern=r"^[0-9a-f]{1,32}\Z")]


class HandOver(Struct, frozen=True, array_like=True):
    """A bundle that is written whole. The master takes all of it or none."""

    name: BundleName
    attempts: Annotated[list[AttemptId], Meta(min_length=1, max_length=MAX_BUNDLE_MAPS)]


class Bundle(Struct, frozen=True, array_like=True):
    """One that reducers are to read."""

    stage: int
    name: str
    maps: list[int]


class BundleFile(Struct, frozen=True, tag=True):
    """One of a bundle's files. Where only `node` mounts the output, a worker there writes it."""

    node: str
    stage: Natural
    name: Annotated[str, Meta(pattern=r"^[0-9a-f-]+\Z")]
    data: bytes
