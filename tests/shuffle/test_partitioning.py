import bisect
from collections import Counter
from random import Random

import numpy as np
import pytest

from mapreduce.errors import JobError
from mapreduce.shuffle import KeyOrder, range_boundaries
from mapreduce.shuffle.partitioning import hash_partition
from tests.shuffle.engine import shuffle, write_maps


def range_sizes(keys, partitions):
    order = KeyOrder()
    boundaries = range_boundaries(keys, order, partitions)
    assert boundaries == sorted(set(boundaries))
    assert len(boundaries) < partitions
    sizes = [0] * partitions
    for key, count in Counter(keys).items():
        sizes[bisect.bisect_right(boundaries, order.group_key(key))] += count
    return sizes


def test_the_hash_partition_is_the_same_in_every_release(kernel):
    parts = shuffle([[(key, 0) for key in ["a", "b", "hello", 1, (1, "a"), None]]], partitions=4)
    assert [[key for key, _ in part] for part in parts] == [
        [],
        [None, "a", "b"],
        [1, "hello", (1, "a")],
        [],
    ]


@pytest.mark.parametrize("partitions", [2, 7, 64])
@pytest.mark.parametrize("make_key", [int, lambda n: n * 1024, "user-{}".format, lambda n: (1, n)])
def test_the_hash_spreads_regular_keys(partitions, make_key):
    keys = (KeyOrder().group_key(make_key(number)) for number in range(6400))
    sizes = Counter(hash_partition(key, partitions) for key in keys)
    share = 6400 / partitions
    assert len(sizes) == partitions
    assert max(sizes.values()) < share + 5 * share**0.5


@pytest.mark.parametrize("count", [0, 1, 30, 20_000])
@pytest.mark.parametrize("start", ["", "https://example.com/a/long/common/start/"])
def test_each_key_is_in_its_range_and_in_order(kernel, count, start):
    chance = Random(count)
    keys = sorted(
        {start + str(chance.randrange(10 ** chance.randint(1, 12))) for _ in range(count)}
    )
    # Among them are keys, neighbours with no key between them, and ones beyond all keys.
    cuts = sorted({"", start + "5", start + "5!", start + "5!!", "~", *keys[:: count // 7 + 1]})
    pairs = [(key, 0) for key in chance.sample(keys, len(keys))]
    boundaries = [*map(KeyOrder().group_key, cuts)]
    parts = shuffle([pairs], partitions=len(cuts) + 2, partitioner=boundaries)
    found = [(index, key) for index, part in enumerate(parts) for key, _ in part]
    assert found == [(bisect.bisect_right(cuts, key), key) for key in keys]


def test_a_function_partitioner_gets_the_group_key(kernel):
    pairs = [((2, "b"), "b"), ((0, "c"), "c"), ((2, "a"), "a")]
    given = set()

    def first_item(key, partitions):
        given.add((key, partitions))
        return np.int64(key[0])

    parts = shuffle([pairs], order=KeyOrder(1), partitions=3, partitioner=first_item)
    assert parts == [[((0,), ["c"])], [], [((2,), ["a", "b"])]]
    assert given == {((0,), 3), ((2,), 3)}


@pytest.mark.parametrize("result", [-1, 3, 1.0, "1", None, np.arange(2)])
def test_a_partitioner_must_return_a_partition(kernel, result):
    with pytest.raises(JobError, match=r"must return an int from 0 to 2, but returned .* 'a'"):
        shuffle([[("a", 1)]], partitions=3, partitioner=lambda key, partitions: result)


def test_even_keys_give_even_ranges():
    assert range_sizes(range(1000), 4) == [250] * 4


def test_a_hot_key_has_a_range_to_itself_and_the_rest_stay_even():
    assert range_sizes([*range(401), *[200] * 5000], 5) == [100, 100, 5001, 100, 100]


def test_few_keys_get_a_range_each():
    assert range_sizes([], 3) == [0, 0, 0]
    assert range_sizes(["a"] * 9, 3) == [9, 0, 0]
    assert range_sizes(["a", *"b" * 50, "c"], 5) == [1, 50, 1, 0, 0]


def test_skewed_ranges_are_near_the_best_possible():
    for seed in range(60):
        random = Random(seed)
        names = random.sample(range(10**6), 200)
        weights = [(place + 1) ** -random.choice([0.5, 1, 2]) for place in range(200)]
        keys = random.choices(names, weights, k=2000)
        partitions = random.choice([2, 3, 4, 10, 40])
        unavoidable = max(*Counter(keys).values(), len(keys) / partitions)
        assert max(range_sizes(keys, partitions)) <= 2 * unavoidable, seed


def test_empty_partitions_take_no_space(kernel, tmp_path):
    few, many = (write_maps(tmp_path / str(r), [[("a", 1)]], partitions=r)[0] for r in (1, 50_000))
    offsets = np.frombuffer(many.offsets, "<u8")
    assert (len(offsets), len(many.checksums)) == (50_001, 8 * 50_000)
    assert offsets[-1] == np.frombuffer(few.offsets, "<u8")[-1]
