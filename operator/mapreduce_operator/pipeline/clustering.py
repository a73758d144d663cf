"""`connected_components`, made of a dataset's public operations."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from mapreduce.pipeline import components

if TYPE_CHECKING:
    from mapreduce_operator.pipeline.dataset import Dataset


def connected_components(
    records: "Dataset[Any]", source: Callable[[Any], Any], target: Callable[[Any], Any]
) -> "Dataset[Any]":
    edges = records.map(partial(components.ends, source, target))
    return edges.repeat(_towards_stars, while_counted=components.UNSETTLED)


def _towards_stars(edges: "Dataset[Any]") -> "Dataset[Any]":
    edges = edges.group_by(max).map_groups(components.small_star)
    return edges.flat_map(components.both_ways).group_by(0).map_groups(components.large_star)
