"""A mapper's pairs as blocks, for a step with no shuffle."""

from collections.abc import Callable, Iterable
from typing import Any

from mapreduce.shuffle import loops
from mapreduce.shuffle.limits import Limits

PairBlock = tuple[list[Any], list[Any]]


def collect_blocks(
    mapper: Callable[[Any, Any], Any],
    keys: Iterable[Any],
    values: Iterable[Any],
    limits: Limits | None = None,
) -> loops.Blocks:
    """What the mapper yields, checked and captured, in blocks of bounded size. `.pairs` counts."""
    return loops.Blocks(mapper, keys, values, (limits or Limits.from_environment()).block_bytes)
