"""What a dataset is made of. Building a node runs nothing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mapreduce.pipeline.operation import Operation

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class GraphNode:
    parents: "tuple[GraphNode, ...]"

    def upstream(self) -> "Iterator[GraphNode]":
        """This node and all that it is made from, once each."""
        waiting, seen = [self], {self}
        while waiting:
            yield (node := waiting.pop())
            waiting += [each for each in dict.fromkeys(node.parents) if each not in seen]
            seen.update(node.parents)


@dataclass(frozen=True, eq=False)
class Source(GraphNode):
    input: Json
    """As in a manifest, but a `reader` is a function, and `items` stands for a path."""
    start: Operation
    """Makes a record of what the format gives."""
    format: str | None = None
    """If it is known before the files are listed."""


@dataclass(frozen=True, eq=False)
class Apply(GraphNode):
    operation: Operation
    batch_size: int | None = None
    as_arrow: bool = False


class Union(GraphNode):
    pass


@dataclass(frozen=True, eq=False)
class Shuffle(GraphNode):
    name: str
    endings: list[list[Operation]]
    """For each parent, what makes pairs of its records."""
    reducer: list[Operation]
    fields: Json = field(default_factory=dict)
    """The step's."""


class RoundInput(GraphNode):
    """What a round of a loop starts with."""


@dataclass(frozen=True, eq=False)
class Loop(GraphNode):
    """Its parents are the first round's records, and the result of a round."""

    round_input: RoundInput
    repeat: Json
