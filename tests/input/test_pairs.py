import datetime as dt
import io
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce.errors import JobError
from mapreduce.formats.pairs import PairsWriter
from mapreduce.nanoseconds import with_nanoseconds
from tests.input.harness import Planned, parts_of, planned

SAMPLE = Path(__file__).with_name("version-1.pairs")
EVERY_TYPE = [
    (None, True),
    (-(2**63), 2**64),
    (-0.0, float("nan")),
    ("é", "\udce9"),
    (b"\0", ()),
    (("a", (1, 1.0)), [[], [1], (2,)]),
    (dt.date(2004, 12, 6), dt.datetime(2004, 12, 6, 1, 2, 3, 4)),
    (Decimal("1.50"), dt.datetime(2004, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo"))),
    (1, dt.datetime(2004, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-8)))),
    (2, {"a": {1}, (1, 2): frozenset({"b"}), None: {}}),
    (3, np.arange(6, dtype=">i2").reshape(2, 3)),
    (4, np.array([(1, 2.5)], dtype=[("a", "u1"), ("b", "f4")])),
    (5, np.array([{"a": 1}, None], dtype=object)),
    (6, np.zeros((0, 2))),
]


def stored(*blocks):
    file = io.BytesIO()
    writer = PairsWriter(file)
    for block in blocks:
        writer.write([key for key, _ in block], [value for _, value in block])
    writer.close()
    return file.getvalue()


def test_every_type_is_kept(tmp_path):
    assert repr(planned(tmp_path, "a.pairs", stored(EVERY_TYPE)).pairs()) == repr(EVERY_TYPE)


@pytest.mark.parametrize("split_size", [1, 10_000])
def test_a_file_from_version_1_still_opens(tmp_path, split_size):
    assert repr(Planned(tmp_path, str(SAMPLE), splitSize=split_size).pairs()) == repr(EVERY_TYPE)


TIMES = [
    (UUID(int=7), dt.time(1, 2, 3, 4, dt.UTC)),
    (dt.timedelta.max, with_nanoseconds(dt.timedelta(-1), 5)),
    (with_nanoseconds(dt.time(1), 6), with_nanoseconds(dt.datetime(2004, 12, 6), 7)),
]
BATCH = pa.record_batch({"url": ["u", None], "key": pa.array([1, 2], pa.int8())})


def with_a_batch():
    file = io.BytesIO()
    writer = PairsWriter(file)
    writer.write(*zip(*TIMES, strict=True))
    writer.write_batch(BATCH)
    writer.write([3], [4])
    writer.close()
    return file.getvalue()


@pytest.mark.parametrize("split_size", [1, 10_000])
def test_a_file_of_version_2_opens_whether_new_or_stored(tmp_path, split_size):
    expected = [*TIMES, (1, {"url": "u"}), (2, {"url": None}), (3, 4)]
    for data in (with_a_batch(), SAMPLE.with_stem("version-2").read_bytes()):
        plan = planned(tmp_path, "a.pairs", data, splitSize=split_size)
        assert repr(plan.pairs()) == repr(expected)
        assert list(plan.blocks())[-1].position(0) == "pair 6"


def test_a_large_batch_is_split_and_comes_back_as_it_was(tmp_path):
    batch = pa.record_batch({"key": pa.array(range(10**6), pa.int32())})
    with (tmp_path / "a.pairs").open("wb") as file:
        writer = PairsWriter(file)
        writer.write_batch(batch)
        writer.close()
    plan = Planned(tmp_path, "a.pairs", splitSize="1Mi")
    assert len(plan.splits) > 2 and pa.concat_batches(plan.batches()) == batch


values = st.recursive(
    st.sampled_from([item for pair in EVERY_TYPE[:9] for item in pair]) | st.integers(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.sampled_from(["a", 1, (2,)]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(st.lists(values, max_size=12), st.lists(st.integers(0, 12), max_size=3))
def test_the_bytes_depend_only_on_the_pairs(folder, items, cuts):
    pairs = list(enumerate(items))
    data = stored(*parts_of(pairs, cuts))
    assert data == stored(pairs)
    assert repr(planned(folder, "a.pairs", data).pairs()) == repr(pairs)


def test_large_values_after_small_ones_still_split(tmp_path):
    pairs = [(number, b"x" * (1 if number < 100 else 500_000)) for number in range(120)]
    plan = planned(tmp_path, "a.pairs", stored(pairs), splitSize="2Mi")
    assert len(plan.splits) >= 4
    assert plan.pairs() == pairs


def test_the_deepest_value_that_a_job_may_yield(tmp_path):
    value = None
    for _ in range(199):
        value = [1, value]
    assert planned(tmp_path, "a.pairs", stored([(0, value)])).values() == [value]


def test_another_type_is_refused_by_name():
    with pytest.raises(JobError, match="type complex"):
        stored([(1, [1j])])


@pytest.mark.parametrize("split_size", [1, 10_000])
def test_no_damage_goes_unnoticed(tmp_path, split_size):
    data = stored([(1, "a"), (2, "b")])
    cut = [data[:length] for length in range(1, len(data))]
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(len(data))]
    for damaged in [*cut, *flipped, data + data]:
        with pytest.raises(JobError, match=r"a\.pairs, offset \d+: "):
            planned(tmp_path, "a.pairs", damaged, splitSize=split_size).skipping()


def test_a_later_version_is_named(tmp_path):
    data = bytearray(stored([]))
    data[7] = 3
    with pytest.raises(JobError, match="has version 3, and this release reads 1 to 2"):
        planned(tmp_path, "a.pairs", data).pairs()
