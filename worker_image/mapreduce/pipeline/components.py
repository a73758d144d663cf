"""The functions of `connected_components`: the small-star and large-star steps of Kiveris et al.,
"Connected Components in MapReduce and Beyond" (2014).

Both keep what is connected, and move edges towards smaller vertices, until each component is a star
round its smallest. They take a vertex's neighbours a block at a time, so it may have any number.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from mapreduce import task
from mapreduce.errors import JobError

Edge = tuple[Any, Any]
UNSETTLED = "components.unsettled"
"""The counter of vertices that are neither the centre of a star nor one of its tips."""
_BLOCK = 10_000


def ends(source: Callable[[Any], Any], target: Callable[[Any], Any], record: Any) -> Edge:
    if isinstance(record, str | bytes):
        raise JobError("an edge is a pair or a row, not a line: split it with map() first")
    return source(record), target(record)


def both_ways(edge: Edge) -> list[Edge]:
    return [edge, edge[::-1]]


def small_star(vertex: Any, edges: Iterator[Edge]) -> Iterator[Edge]:
    """Joins a vertex and its smaller neighbours to the smallest of them."""
    smallest, others = vertex, map(min, edges)
    while block := set(itertools.islice(others, _BLOCK)):
        smallest, *rest = sorted(block | {smallest})
        yield from ((each, smallest) for each in rest)
    if smallest == vertex:
        yield vertex, vertex


def large_star(vertex: Any, edges: Iterator[Edge]) -> Iterator[Edge]:
    """Joins a vertex's larger neighbours to its smallest."""
    smallest, degree, others = vertex, 0, (other for _, other in edges if other != vertex)
    while block := list(itertools.islice(others, _BLOCK)):
        smallest, degree = min(smallest, *block), degree + len(block)
        yield from ((each, smallest) for each in sorted(set(block)) if each > vertex)
    if smallest == vertex:
        yield vertex, vertex
    elif degree > 1:
        task.count(UNSETTLED)
