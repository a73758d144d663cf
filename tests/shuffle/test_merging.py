"""Damaged segments, many segments, progress, and the bounds on memory."""

import os
import tracemalloc
from pathlib import Path

import msgspec
import pytest

from mapreduce.errors import DamagedMapOutputError
from mapreduce.shuffle import KeyOrder, Limits, MapOutputWriter, MergedInput, loops
from tests.shuffle.engine import listing, segments_of, shuffle, write_maps
from tests.support.open_files import open_files_in


def flip_a_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink, lambda path: os.truncate(path, 3)])
def test_damage_names_the_map_before_any_group_is_given(kernel, tmp_path, damage):
    outputs = write_maps(tmp_path, [[("a", 1)], [("z", 2)], [("b", 3)]])
    damage(Path(outputs[1].path))
    with pytest.raises(DamagedMapOutputError) as raised:
        next(MergedInput(segments_of(outputs, 0), KeyOrder(), tmp_path).groups())
    assert raised.value.map_index == 1


def test_the_digest_follows_the_pairs_and_their_partitions(kernel, tmp_path):
    def digest(pairs, partition=0):
        settings = {"partitions": 2, "partitioner": lambda *_: partition}
        return write_maps(tmp_path, [pairs], **settings)[0].digest

    assert digest([("a", 1)]) == digest([("a", 1)])
    assert len({digest([]), digest([("a", 1)]), digest([("a", 2)]), digest([("a", 1)], 1)}) == 4


def test_many_segments_merge_in_order_and_leave_nothing_open(kernel, tmp_path):
    outputs = write_maps(tmp_path, [[("a", number), (number, 0)] for number in range(7)])
    seven = segments_of(outputs, 0)
    segments = [msgspec.structs.replace(seven[at % 7], map_index=at) for at in range(3500)]
    merged = MergedInput(segments, KeyOrder(), tmp_path / "merge", limits=Limits(fan_in=8))
    groups = {}
    for key, values in merged.groups():
        assert open_files_in(tmp_path)
        groups[key] = list(values)
    assert groups == {**{number: [0] * 500 for number in range(7)}, "a": [*range(7)] * 500}
    assert list((tmp_path / "merge").iterdir()) == []
    assert open_files_in(tmp_path) == []


def test_spills_are_removed(kernel, tmp_path):
    write_maps(tmp_path, [[(n, n) for n in range(50)]], limits=Limits(spill_bytes=1, fan_in=2))
    assert [path.name for path in (tmp_path / "0").iterdir()] == ["map-output"]


def test_how_far_moves_with_each_value_read_and_each_pair_yielded(kernel, tmp_path):
    outputs = write_maps(tmp_path, [[("a", 1), ("a", 2), ("b", 3)]])
    merged = MergedInput(segments_of(outputs, 0), KeyOrder(), tmp_path)
    seen = []

    def reducer(key, values):
        assert merged.current_key == key
        for value in values:
            seen.append(merged.how_far())
            yield key, value
            seen.append(merged.how_far())

    assert list(merged.reduce_blocks(reducer)) == [(["a", "a", "b"], [1, 2, 3])]
    assert seen == sorted(set(seen))
    assert (merged.group_count, merged.how_far()[1]) == (2, 1.0)


def test_no_segments_give_no_groups(kernel, tmp_path):
    assert list(MergedInput([], KeyOrder(), tmp_path).reduce_blocks(listing)) == []


def test_the_environment_overrides_limits(monkeypatch):
    monkeypatch.setenv("MAPREDUCE_SHUFFLE_LIMITS", "spill_bytes=500,fan_in=2")
    assert Limits.from_environment() == Limits(spill_bytes=500, fan_in=2)


@pytest.mark.parametrize(
    ("count", "size", "make_key"),
    [(3000, 12_000, lambda _: "hot"), (3000, 12_000, int), (80, 500_000, int)],
    ids=["one key", "distinct keys", "large values"],
)
def test_memory_stays_far_below_the_data(kernel, tmp_path, count, size, make_key):
    limits = Limits(spill_bytes=1 << 20, block_bytes=1 << 16, read_bytes=1 << 12)
    tracemalloc.start()
    try:
        writer = MapOutputWriter(tmp_path, KeyOrder(), 1, limits=limits)
        writer.add_pairs((make_key(number), bytes(size)) for number in range(count))
        merged = MergedInput(segments_of([writer.finish()], 0), KeyOrder(), tmp_path, limits=limits)
        total = sum(sum(map(len, values)) for _, values in merged.reduce_blocks("identity"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == count * size
    assert peak < total / 5


def test_tables_that_inherit_memory_hold_only_their_own_pairs_and_leave_none(kernel):
    sizes = [900, 100, 3000, 700]
    maps = [[(n % 2000, bytes([size % 256]) * size) for n in range(5000)] for size in sizes]
    expected = {}
    for pairs in maps:
        for key, value in pairs:
            expected.setdefault(key, []).append(value)
    loops.free_spare_arena()
    tracemalloc.start()
    try:
        assert shuffle(maps, limits=Limits(spill_bytes=8 << 20)) == [[*expected.items()]]
        loops.free_spare_arena()
        assert tracemalloc.get_traced_memory()[0] < 1 << 20
    finally:
        tracemalloc.stop()
