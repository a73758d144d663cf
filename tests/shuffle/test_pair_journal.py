"""A journal gives back the pairs that the shuffle was given, whichever loops wrote and read it."""

import io
import itertools
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce.shuffle import KeyOrder, Limits, MapOutputWriter
from mapreduce.shuffle.pair_journal import PairJournal
from tests.shuffle.engine import use_kernel

KERNELS = ["compiled", "portable"]
ITEMS = st.sampled_from(["", "a", "b" * 200, "\0é", 1, 1.0, True, -0.0, None, b"c", date.min])
KEYS = ITEMS | st.tuples(ITEMS, ITEMS)
VALUES = st.sampled_from([1, -300, 2**63 - 1, 2**70, 0.5, True])


def journaled(pairs, folder, order, combiner=None, spill_bytes=1 << 27):
    journal, limits = PairJournal(io.BytesIO()), Limits(spill_bytes=spill_bytes)
    writer = MapOutputWriter(
        folder, order, 1, None, combiner, limits=limits, journal=journal.write_block
    )
    writer.add_pairs(pairs)
    writer.end_journal()
    writer.add_pairs([("too late", 0)])
    return journal.file


def read(file):
    return [pair for block in PairJournal(file).read() for pair in zip(*block, strict=True)]


@settings(max_examples=60)
@given(
    st.lists(st.tuples(KEYS, VALUES), max_size=50),
    st.sampled_from([KeyOrder(), KeyOrder(None, ["desc"])]),
    st.sampled_from([None, "sum"]),
    st.sampled_from([400, 1 << 20]),
)
def test_keys_that_are_equal_keep_their_types_and_order(tmp_path_factory, pairs, order, fold, room):
    for writing, reading in itertools.product(KERNELS, KERNELS):
        with use_kernel(writing):
            file = journaled(pairs, tmp_path_factory.getbasetemp() / "log", order, fold, room)
        with use_kernel(reading):
            assert repr(read(file)) == repr(pairs)


@pytest.mark.parametrize("between", [65_534, 65_535])
def test_a_key_that_comes_again_after_many_others(kernel, tmp_path, between):
    pairs = [("again", 0), *((f"{n}", 1) for n in range(between)), ("again", 2), ("again", 3)]
    file = journaled(pairs, tmp_path, KeyOrder())
    assert read(file) == pairs
    assert file.getvalue().count(b"again") == 1 + (between == 65_535)
