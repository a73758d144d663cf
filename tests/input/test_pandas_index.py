"""A named index is a column, and an unnamed one is nothing."""

import pandas as pd
import pyarrow as pa
import pytest

from mapreduce import testing
from mapreduce.errors import JobError
from tests.input.harness import planned

ROWS = [{"x": text, "id": number} for text, number in zip("abcd", range(101, 105), strict=True)]
PLAIN = pd.DataFrame(ROWS)
EVEN = PLAIN[["x"]].set_axis(pd.RangeIndex(101, 105, name="id"))
FRAMES = {
    "evenly spaced": (EVEN, ROWS),
    "falling": (EVEN[::-2], ROWS[::-2]),
    "uneven": (EVEN.iloc[[0, 1, 3]], [*ROWS[:2], ROWS[3]]),
    "unnamed": (PLAIN, ROWS),
    "unnamed and filtered": (PLAIN.iloc[[0, 1, 3]], [*ROWS[:2], ROWS[3]]),
    "one level named": (PLAIN.set_index("id", append=True), ROWS),
    "also a column": (PLAIN.set_index("id", drop=False), ROWS),
}
each_frame = pytest.mark.parametrize(("frame", "rows"), FRAMES.values(), ids=FRAMES)


@each_frame
@pytest.mark.parametrize("split_size", [1, 10_000])
def test_a_saved_frame(tmp_path, frame, rows, split_size):
    data = frame.to_parquet(row_group_size=2)
    plan = planned(tmp_path, "a.parquet", data, splitSize=split_size)
    assert plan.values() == plan.batch_rows() == rows
    only_ids = planned(tmp_path, "a.parquet", data, splitSize=split_size, columns=["id"])
    assert only_ids.values() == [{"id": row["id"]} for row in rows]


@each_frame
@pytest.mark.parametrize("give", [lambda frame: frame, lambda frame: [frame], pa.table])
def test_a_yielded_frame(frame, rows, give):
    pairs = testing.run([(0, 0)], lambda _: give(frame), batch_size=1).pairs
    assert pairs == [(None, row) for row in rows]


@each_frame
def test_a_batch_survives_a_visit_to_pandas(tmp_path, frame, rows):
    (batch,) = planned(tmp_path, "a.parquet", frame.to_parquet()).batches()
    pairs = testing.run([(0, 0)], lambda _: batch[1:].to_pandas(), batch_size=1).pairs
    assert pairs == [(None, row) for row in rows[1:]]


def test_ids_that_arrow_has_lost_are_not_left_out_silently():
    with pytest.raises(JobError, match=r"the index 'id' was lost .*reset_index"):
        testing.run([(0, 0)], lambda _: pa.table(EVEN)[:2], batch_size=1)


def test_a_yielded_polars_frame():
    pl = pytest.importorskip("polars")

    frame = pl.DataFrame(
        {"key": ["a"], "kind": ["b"], "vector": [[0.5, 1.0]]},
        schema_overrides={"kind": pl.Categorical, "vector": pl.Array(pl.Float32, 2)},
    )
    pairs = testing.run([(0, 0)], lambda _: frame, batch_size=1).pairs
    assert pairs == [("a", {"kind": "b", "vector": [0.5, 1.0]})]
