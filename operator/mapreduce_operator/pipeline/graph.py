"""What a dataset is made of. Building a vertex runs nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mapreduce.pipeline.operation import Operation

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Vertex:
    parents: "tuple[Vertex, ...]"

    def upstream(self) -> "Iterator[Vertex]":
        """This vertex and all that it is made from, once each."""
        waiting, seen = [self], {self}
        while waiting:
            yield (vertex := waiting.pop())
            waiting += [each for each in dict.fromkeys(vertex.parents) if each not in seen]
            seen.update(vertex.parents)


@dataclass(frozen=True, eq=False)
class Source(Vertex):
    input: Json
    """As in a manifest, but a `reader` is a function, and `items` stands for a path."""
    start: Operation
    """Makes a record of what the format gives."""
    format: str | None = None
    """If it is known before the files are listed."""


@dataclass(frozen=True, eq=False)
class Apply(Vertex):
    operation: Operation
    batch_size: int | None = None
    as_arrow: bool = False


class Union(Vertex):
    pass


@dataclass(frozen=True, eq=False)
class Shuffle(Vertex):
    name: str
    endings: list[list[Operation]]
    """For each parent, what makes pairs of its records."""
    reducer: list[Operation]
    fields: Json = field(default_factory=dict)
    """The step's."""


class RoundInput(Vertex):
    """What a round of a loop starts with."""


@dataclass(frozen=True, eq=False)
class Loop(Vertex):
    """Its parents are the first round's records, and the result of a round."""

    round_input: RoundInput
    repeat: Json
