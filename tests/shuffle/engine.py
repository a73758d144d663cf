"""A whole shuffle in one process, and the in-memory MapReduce that it must agree with."""

import functools
import importlib
import importlib.util
import tempfile
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from mapreduce.protocol.intermediates import Segment
from mapreduce.shuffle import KeyOrder, MapOutputWriter, MergedInput, loops
from tests.support.programs import missing


@contextmanager
def use_kernel(name):
    if name == "compiled" and not importlib.util.find_spec("mapreduce.shuffle._native"):
        missing("the compiled module, which needs a C compiler at install time")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loops, "COMPILED", name == "compiled")
        parts = {
            "blocks": "Blocks",
            "merge": "Merge",
            "buffer": "PairBuffer",
            "pair_journal": "journaled_pairs",
        }
        for part, kind in parts.items():
            module = "_native" if name == "compiled" else f"portable.{part}"
            loaded = importlib.import_module(f"mapreduce.shuffle.{module}")
            patch.setattr(loops, kind, getattr(loaded, kind))
        yield


def segments_of(outputs, partition):
    segments = []
    for index, output in enumerate(outputs):
        start, end = np.frombuffer(output.offsets, "<u8")[partition : partition + 2].tolist()
        checksum = int(np.frombuffer(output.checksums, "<u8")[partition])
        segments.append(Segment(index, output.path, start, end - start, checksum))
    return segments


def write_maps(folder, maps, order=None, partitions=1, **settings):
    outputs = []
    for index, pairs in enumerate(maps):
        writer = MapOutputWriter(folder / str(index), order or KeyOrder(), partitions, **settings)
        writer.map_block(lambda _, pairs: pairs, iter([None]), iter([pairs]))
        outputs.append(writer.finish())
    return outputs


def listing(key, values):
    yield key, list(values)


def shuffle(maps, reducer=listing, order=None, partitions=1, limits=None, **settings):
    """Each partition's output pairs."""
    order = order or KeyOrder()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outputs = write_maps(folder, maps, order, partitions, limits=limits, **settings)
        parts = []
        for partition in range(partitions):
            merged = MergedInput(segments_of(outputs, partition), order, folder, limits=limits)
            blocks = merged.reduce_blocks(reducer)
            parts.append([pair for block in blocks for pair in zip(*block, strict=True)])
        return parts


def shuffled(pairs, reducer=listing, **settings):
    return shuffle([pairs], reducer, **settings)[0]


def rank(key):
    """The documented order across types, in terms of Python's own comparisons."""
    if isinstance(key, tuple):
        return 7, tuple(map(rank, key))
    if isinstance(key, (int, float, Decimal)):
        return (1, 1) if key != key else (1, 0, key)
    if isinstance(key, datetime):
        return 6 if key.tzinfo else 5, key
    return {type(None): 0, str: 2, bytes: 3, date: 4}[type(key)], key


def compare(left, right, order=()):
    if not (isinstance(left, tuple) and isinstance(right, tuple)):
        left, right = (left,), (right,)
    for position, (one, other) in enumerate(zip(map(rank, left), map(rank, right), strict=False)):
        if one != other:
            descending = position < len(order) and order[position] == "desc"
            return 1 if (one > other) != descending else -1
    return len(left) - len(right)


def reference(maps, group_by=None, order=()):
    groups = {}
    for key, value in (pair for pairs in maps for pair in pairs):
        group = key[:group_by] if group_by else key
        groups.setdefault(rank(group), (group, []))[1].append((key, value))
    by_key = functools.cmp_to_key(lambda left, right: compare(left[0], right[0], order))
    return [
        (group, [value for _, value in sorted(pairs, key=by_key)])
        for group, pairs in sorted(groups.values(), key=by_key)
    ]


def exactly(value):
    """Something to compare in which 1, 1.0 and True differ, and NaN is NaN."""
    if isinstance(value, (list, tuple)):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, dict):
        return type(value), exactly(list(value.items()))
    if isinstance(value, (set, frozenset)):
        return type(value), sorted(map(repr, value))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, exactly(value.tolist())
    return type(value), repr(value)
