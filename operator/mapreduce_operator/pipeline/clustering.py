"""`connected_components` and `near_distinct`, made of a dataset's public operations."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from mapreduce.pipeline import components
from mapreduce.pipeline.operation import getter

if TYPE_CHECKING:
    from mapreduce_operator.pipeline.dataset import Dataset


def connected_components(records: "Dataset[Any]", source: Any, target: Any) -> "Dataset[Any]":
    edges = records.map(partial(components.ends, _function(source), _function(target)))
    return edges.repeat(_towards_stars, while_counted=components.UNSETTLED)


def _towards_stars(edges: "Dataset[Any]") -> "Dataset[Any]":
    edges = edges.group_by(max).map_groups(components.small_star)
    return edges.flat_map(components.both_ways).group_by(0).map_groups(components.large_star)


def near_distinct(
    records: "Dataset[Any]",
    text: Any,
    threshold: float,
    ngram: int,
    bands: int | None,
    tokenize: Any,
) -> "Dataset[Any]":
    from mapreduce.pipeline import minhash  # NumPy is slow to import.

    hashes, get = minhash.HASHES, _function(text)
    if not 0 < threshold <= 1:
        raise ValueError(f"threshold is above 0 and at most 1, not {threshold!r}")
    if type(ngram) is not int or ngram < 1:
        raise ValueError(f"ngram is a whole number from 1, not {ngram!r}")
    if bands is None:
        # The fewest in which 95% of the pairs at the threshold meet.
        enough = (n for n in range(1, hashes) if (1 - threshold ** (hashes // n)) ** n <= 0.05)
        bands = next(enough, hashes)
    elif type(bands) is not int or not 1 <= bands <= hashes:
        raise ValueError(f"bands is a whole number from 1 to {hashes}, not {bands!r}")
    # Three standard deviations below the digits that agree at the threshold, some by chance.
    share = threshold + (1 - threshold) / 16
    agreeing = hashes * share - 3 * math.sqrt(hashes * share * (1 - share))

    removals = (
        records.map(partial(minhash.text_of, get))
        .flat_map(minhash.Members(tokenize, ngram, bands), stateless=False)
        .group_by(minhash.group_of)
        .map_groups(partial(minhash.links, agreeing))
        .connected_components()
        .flat_map(minhash.removal)
    )
    entries = removals.union(records.map(partial(minhash.with_digest, get)))
    return entries.group_by(0).map_groups(minhash.first_unless_removed)


def _function(key: Any) -> Any:
    if key is None:
        return lambda record: record
    return key if callable(key) else getter(key)
