"""A map task's output, partitioned anew, is what the task would have written."""

from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce.shuffle import KeyOrder, Limits, MapOutputWriter, range_boundaries
from mapreduce.shuffle.repartitioning import repartitioned

ITEMS = st.sampled_from(["a", "b" * 200, 1, 1.0, 2.5, None, b"c"])
PAIRS = st.lists(st.tuples(st.tuples(ITEMS, ITEMS), st.sampled_from([1, "x" * 300])), max_size=40)


@settings(max_examples=60)
@given(PAIRS, st.sampled_from([None, 1]), st.integers(1, 4), st.integers(1, 4), st.integers(0, 2))
def test_the_same_bytes(tmp_path_factory, pairs, group_by, before, after, way):
    order = KeyOrder(group_by, ["desc"])

    def partitioner(partitions):
        boundaries = range_boundaries([key for key, _ in pairs], order, partitions)
        return (None, boundaries, lambda key, count: (key[0] == "a") % count)[way]

    def write(partitions):
        folder, limits = tmp_path_factory.mktemp("map"), Limits(spill_bytes=900)
        writer = MapOutputWriter(folder, order, partitions, partitioner(partitions), limits=limits)
        writer.add_pairs(pairs)
        return writer.finish()

    expected = write(after)
    found = repartitioned(write(before), order, after, partitioner(after), lambda: None)
    assert Path(found.path).read_bytes() == Path(expected.path).read_bytes()
    assert (found.offsets, found.digest) == (expected.offsets, expected.digest)
