"""`take`: runs a pipeline that has no shuffle on ever longer stretches of its input."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mapreduce.pipeline.positions import WithPosition
from mapreduce_operator.pipeline.compiler import PACK
from mapreduce_operator.pipeline.graph import Apply, Json, Source, Union, Vertex
from mapreduce_operator.pipeline.running import results

_GROWTH, _MARGIN = 16, 1.5
_MOST_FOR_ONE_TASK = 1_000_000


def first_records(vertex: Vertex, count: int) -> list[Any]:
    if count < 0:
        raise ValueError(f"cannot take {count} records")
    is_map_only = all(map(_can_run_in_stretches, vertex.upstream()))
    found: list[Any] = []
    for branch in _branches(vertex) if is_map_only else [vertex]:
        if wanted := count - len(found):
            found += _in_stretches(branch, wanted) if is_map_only else _first(branch, wanted)[0]
    return found


def _can_run_in_stretches(vertex: Vertex) -> bool:
    if isinstance(vertex, Apply):
        return not isinstance(vertex.operation.argument, WithPosition)  # Each would count from 0.
    return isinstance(vertex, Source | Union)


def _first(vertex: Vertex, count: int) -> tuple[list[Any], int]:
    """Also how many records the first step read."""
    with results(vertex, PACK) as (status, records):
        return list(itertools.islice(records, count)), status.steps[0].statistics.input_records


def _in_stretches(vertex: Vertex, count: int) -> list[Any]:
    source = next(each for each in vertex.upstream() if isinstance(each, Source))
    first = start = source.input.get("startAt", 0)
    last, end = source.input.get("limit", math.inf), first + count
    found: list[Any] = []
    while end <= _MOST_FOR_ONE_TASK:
        stretch = _with_fields(vertex, {"startAt": start, "limit": min(end, last)})
        more, read = _first(stretch, count - len(found))
        found += more
        if len(found) == count or read < end - start or end == last:
            return found
        # Enough for the rest at the rate so far, with a margin.
        growth = min(_GROWTH, _MARGIN * count / len(found)) if found else _GROWTH
        start, end = end, first + math.ceil((end - first) * growth)
    return _first(vertex, count)[0]


def _branches(vertex: Vertex) -> Iterator[Vertex]:
    """One chain for each source, in the order of their records."""
    if not vertex.parents:
        yield vertex
    for branch in itertools.chain.from_iterable(map(_branches, vertex.parents)):
        yield branch if isinstance(vertex, Union) else replace(vertex, parents=(branch,))


def _with_fields(vertex: Vertex, fields: Json) -> Vertex:
    if isinstance(vertex, Source):
        return replace(vertex, input=vertex.input | fields)
    return replace(vertex, parents=(_with_fields(vertex.parents[0], fields),))
