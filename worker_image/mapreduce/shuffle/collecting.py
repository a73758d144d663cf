"""A mapper's pairs as blocks, for a step with no shuffle."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from mapreduce.shuffle import loops
from mapreduce.shuffle.limits import Limits

Block = tuple[list[Any], list[Any]]


def collect_block(
    mapper: Callable[[Any, Any], Any], keys: Iterable[Any], values: Iterable[Any]
) -> Block:
    """All that the mapper yields for these records, checked and captured."""
    return next(loops.Blocks(mapper, keys, values, sys.maxsize), ([], []))


def collect_blocks(
    mapper: Callable[[Any, Any], Any],
    keys: Iterable[Any],
    values: Iterable[Any],
    limits: Limits | None = None,
) -> loops.Blocks:
    """The same in blocks of bounded size, however much one record yields. `.pairs` counts."""
    return loops.Blocks(mapper, keys, values, (limits or Limits.from_environment()).block_bytes)
