"""Random jobs give what an in-memory MapReduce gives."""

import math
from pathlib import Path
from random import Random

import pytest

from mapreduce.shuffle import KeyOrder, MergedInput, range_boundaries
from mapreduce.values import capture
from tests.shuffle import generators
from tests.shuffle.engine import (
    exactly,
    listing,
    rank,
    reference,
    segments_of,
    shuffle,
    use_kernel,
    write_maps,
)

SEEDS = range(60)


def random_job(seed, make_value):
    random = Random(seed)
    group_by = random.choice([None, None, 1, 2])
    order = random.choices(["asc", "desc"], k=random.randint(0, 3))
    items = [generators.key(random, 1) for _ in range(4)] + [1, 1.0, True]

    def grouped_key(random):
        return tuple(random.choices(items, k=group_by + random.randint(0, 2)))

    maps = generators.maps(random, grouped_key if group_by else generators.key, make_value)
    settings = {
        "order": KeyOrder(group_by, order),
        "partitions": random.choice([1, 2, 7]),
        "limits": generators.limits(random),
    }
    return maps, reference(maps, group_by, order), settings


def assert_partitioned(parts, expected):
    """Each group is in one part, and each part is in order."""
    assert sum(map(len, parts)) == len(expected)
    assert {rank(key) for part in parts for key, _ in part} == {rank(key) for key, _ in expected}
    for part in parts:
        here = {rank(key) for key, _ in part}
        assert exactly(part) == exactly([pair for pair in expected if rank(pair[0]) in here])


def passing_on(key, values):
    return [(key, value) for value in values]


def summing(key, values):
    yield key, sum(values)


def integer(random):
    return random.choice([0, 1, 2**62, 2**63, -(2**63), 10**30]) + random.randint(-1, 1)


def mixed_number(random):
    return random.choice([random.randint(-9, 9), random.randint(-9, 9) / 2, True, math.nan])


def test_groups_have_the_first_key_and_all_values_in_order(kernel):
    def described(key, values):
        yield key, repr(exactly(list(values)))

    for seed in SEEDS:
        maps, groups, settings = random_job(seed, generators.value)
        parts = shuffle(maps, described, combiner=passing_on if seed % 3 else None, **settings)
        assert_partitioned(parts, [pair for group in groups for pair in described(*group)])


@pytest.mark.parametrize("combiner", [None, "sum", summing])
def test_sums_are_exact(kernel, combiner):
    for seed in SEEDS[:25]:
        maps, groups, settings = random_job(seed, integer)
        parts = shuffle(maps, "sum", combiner=combiner, **settings)
        assert_partitioned(parts, [(key, sum(values)) for key, values in groups])


@pytest.mark.parametrize("builtin", [min, max])
@pytest.mark.parametrize("make_value", [integer, mixed_number, generators.text])
def test_min_and_max_keep_the_first_of_equals(kernel, builtin, make_value):
    for seed in SEEDS[:12]:
        maps, groups, settings = random_job(seed, make_value)
        parts = shuffle(maps, builtin.__name__, combiner=builtin.__name__, **settings)
        assert_partitioned(parts, [(key, builtin(values, key=rank)) for key, values in groups])


def test_range_partitions_concatenate_in_key_order(kernel):
    for seed in SEEDS[:30]:
        maps, groups, settings = random_job(seed, generators.value)
        sample = [key for pairs in maps for key, _ in pairs[::3]]
        boundaries = range_boundaries(sample, settings["order"], settings["partitions"])
        parts = shuffle(maps, "identity", partitioner=boundaries, **settings)
        expected = [(key, capture(value)) for key, values in groups for value in values]
        assert exactly([pair for part in parts for pair in part]) == exactly(expected)


def test_a_reducer_may_leave_values_unread(kernel):
    for seed in SEEDS[:30]:
        maps, groups, settings = random_job(seed, generators.scalar)
        parts = shuffle(maps, lambda key, values: [(key, next(values))], **settings)
        assert_partitioned(parts, [(key, values[0]) for key, values in groups])


def test_thousands_of_keys_in_one_buffer_are_sorted(kernel):
    random = Random(1)
    keys = [generators.key(random) for _ in range(3000)] + ["a" * size for size in range(300)]
    maps = [[(key, position) for position, key in enumerate(keys)]]
    assert exactly(shuffle(maps)[0]) == exactly(reference(maps))


@pytest.mark.parametrize(
    ("combiner", "make_value"),
    [
        (None, generators.value),
        ("sum", lambda random: random.choice([random.random(), random.random(), 2**62])),
        ("max", mixed_number),
        (summing, Random.random),
    ],
)
def test_both_kernels_give_the_same_files_and_blocks(tmp_path, combiner, make_value):
    def run(kernel, seed, maps, settings):
        with use_kernel(kernel):
            folder = tmp_path / f"{kernel}-{seed}"
            outputs = write_maps(folder, maps, combiner=combiner, **settings)
            segments = segments_of(outputs, 0)
            merged = MergedInput(segments, settings["order"], folder, limits=settings["limits"])
            files = [(Path(output.path).read_bytes(), output.digest) for output in outputs]
            return files, exactly(list(merged.reduce_blocks(listing)))

    for seed in SEEDS[:40]:
        maps, _, settings = random_job(seed, make_value)
        assert run("compiled", seed, maps, settings) == run("portable", seed, maps, settings), seed
