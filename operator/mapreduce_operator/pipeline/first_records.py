"""`take`: runs a pipeline that has no shuffle on ever more of its input, until it has enough."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mapreduce_operator.pipeline.compiler import PACK
from mapreduce_operator.pipeline.graph import Apply, Node, Source, Union
from mapreduce_operator.pipeline.running import results

_GROWTH = 16
_MOST_FOR_ONE_TASK = 1_000_000


def first_records(node: Node, count: int) -> list[Any]:
    if count < 0:
        raise ValueError(f"cannot take {count} records")
    is_map_only = all(isinstance(each, Source | Apply | Union) for each in node.upstream())
    found: list[Any] = []
    for branch in _branches(node) if is_map_only else [node]:
        if wanted := count - len(found):
            found += _first(branch, wanted, wanted if is_map_only else None)
    return found


def _first(node: Node, count: int, limit: int | None) -> list[Any]:
    while True:
        with results(_limited(node, limit) if limit else node, PACK) as (status, records):
            found = list(itertools.islice(records, count))
        if len(found) == count or not limit or status.steps[0].statistics.input_records < limit:
            return found
        limit = limit * min(_GROWTH, 1 + count // len(found)) if found else limit * _GROWTH
        limit = limit if limit <= _MOST_FOR_ONE_TASK else None


def _branches(node: Node) -> Iterator[Node]:
    """One chain for each source, in the order of their records."""
    if not node.parents:
        yield node
    for branch in itertools.chain.from_iterable(map(_branches, node.parents)):
        yield branch if isinstance(node, Union) else replace(node, parents=(branch,))


def _limited(node: Node, limit: int) -> Node:
    if not isinstance(node, Source):
        return replace(node, parents=(_limited(node.parents[0], limit),))
    return replace(node, input=node.input | {"limit": min(limit, node.input.get("limit", limit))})
