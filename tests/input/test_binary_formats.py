"""Parquet, fixed records, whole files and custom readers."""

import datetime as dt
import gzip
import io
import random
from collections import namedtuple
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce import task
from mapreduce.errors import JobError, RecordError
from tests.input.harness import Planned, planned


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


def test_parquet_rows_keep_their_types(tmp_path):
    rows = [{"n": 2**62, "price": Decimal("1.50"), "tags": ["a"], "at": {"x": None}, "b": b"\0"}]
    data = parquet(pa.Table.from_pylist(rows))
    assert planned(tmp_path, "a.parquet", data).pairs() == [(None, rows[0])]
    assert planned(tmp_path, "a.parquet.gz", gzip.compress(data)).values() == rows


def test_parquet_splits_by_row_group(tmp_path):
    data = parquet(pa.table({"n": range(10)}), row_group_size=4)
    plan = planned(tmp_path, "a.parquet", data, splitSize=1)
    assert [block.position(0) for block in plan.blocks()] == ["row 1", "row 5", "row 9"]
    assert len(plan.splits) == 3


def test_parquet_reads_only_the_columns_asked_for(tmp_path):
    noise = random.Random(0).randbytes(2_000_000)
    data = parquet(pa.table({"a": [1], "noise": [noise], "b": [2]}))
    plan = planned(tmp_path, "a.parquet", data, columns=["b", "a"])
    assert [list(row.items()) for row in plan.values()] == [[("b", 2), ("a", 1)]]
    assert plan.storage.local_bytes < len(data) / 4
    with pytest.raises(JobError, match=r"a\.parquet: columns names 'c'"):
        planned(tmp_path, "a.parquet", data, columns=["c"]).values()


def test_parquet_nanoseconds_are_never_rounded(tmp_path):
    def times(nanoseconds):
        column = pa.array([nanoseconds], pa.timestamp("ns"))
        return planned(tmp_path, "a.parquet", parquet(pa.table({"at": column})))

    assert repr(times(1000).values()) == repr([{"at": dt.datetime(1970, 1, 1, 0, 0, 0, 1)}])
    assert str(times(1001).values()[0]["at"]) == "1970-01-01 00:00:00.000001001"
    assert times(1001).batches()[0]["at"][0].value == 1001


def test_a_parquet_value_that_python_cannot_hold_names_its_column(tmp_path):
    data = parquet(pa.table({"at": pa.array([10**7], pa.date32())}))
    with pytest.raises(JobError, match=r"column 'at' .* batchSize"):
        planned(tmp_path, "a.parquet", data).values()


def test_damaged_parquet_is_not_taken_for_a_failing_disk(tmp_path):
    data = parquet(pa.table({"n": range(1000)}), write_page_checksum=True)
    for damaged in (data[:-9], b"text", data[:100] + bytes(50) + data[150:]):
        with pytest.raises(JobError, match=r"a\.parquet is damaged, truncated or not Parquet"):
            planned(tmp_path, "a.parquet", damaged).values()


def test_a_short_last_fixed_record_fails_or_is_skipped(tmp_path):
    for name, data in [("a", b"aa\0\0c"), ("a.gz", gzip.compress(b"aa\0\0c"))]:
        plan = planned(tmp_path, name, data, format="fixed", recordSize=2, splitSize=3)
        with pytest.raises(RecordError, match=r"offset 4: .* recordSize is 2"):
            plan.values()
        assert plan.skipping() == ([b"aa", b"\0\0"], ["offset 4"])


def test_whole_files_include_empty_ones(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"\xff\n\n")
    (tmp_path / "b").write_bytes(b"")
    (tmp_path / "c.gz").write_bytes(gzip.compress(b"text"))
    pairs = Planned(tmp_path, "*", format="file", splitSize=1).pairs()
    assert pairs == [("a.csv", b"\xff\n\n"), ("b", b""), ("c.gz", b"text")]


def test_a_whole_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(2**30)
    plan = Planned(tmp_path, "huge", format="file")
    with pytest.raises(RecordError, match=r"larger than 256 MiB.* set reader"):
        plan.values()
    assert plan.storage.local_bytes < 2**20


def test_a_whole_file_that_grew_fails(tmp_path):
    plan = planned(tmp_path, "a", b"half", format="file")
    (tmp_path / "a").write_bytes(b"half and more")
    with pytest.raises(JobError, match="a grew after the job was planned"):
        plan.values()


def test_a_reader_gets_each_file_whole_and_decompressed(tmp_path):
    def reader(file):
        with io.TextIOWrapper(file) as text:
            yield task.input_path, text.read()

    (tmp_path / "a.csv").write_bytes(b"one")
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"two"))
    plan = Planned(tmp_path, "*", reader, reader="reader", splitSize=1)
    assert plan.pairs() == [("a.csv", "one"), ("b.gz", "two")]


def test_a_reader_may_reuse_what_it_yields(tmp_path):
    Point = namedtuple("Point", "x")

    def reader(file):
        row, buffer = {"n": []}, bytearray()
        for byte in file.read():
            row["n"].append(byte)
            yield None, row
        yield None, Point(1)
        for byte in b"ab":
            buffer[:] = [byte]
            yield None, buffer

    (split,) = planned(tmp_path, "a", b"\1\2", reader, reader="reader").readers()
    seen = [repr(value) for block in split.blocks() for value in block.values]
    assert seen == [
        "{'n': [1]}",
        "{'n': [1, 2]}",
        "Point(x=1)",
        "bytearray(b'a')",
        "bytearray(b'b')",
    ]


def test_a_reader_must_yield_pairs(tmp_path):
    with pytest.raises(JobError, match="a, record 1: from the reader, expected a"):
        planned(tmp_path, "a", b"line", iter, reader="reader").values()


def test_a_parquet_map_is_a_dict(tmp_path):
    def read(entries):
        column = pa.array([entries], pa.map_(pa.string(), pa.int32()))
        pq.write_table(pa.table({"tags": column}), tmp_path / "a.parquet")
        return Planned(tmp_path, "a.parquet").values()

    assert read([("a", 1), ("b", 2)]) == [{"tags": {"a": 1, "b": 2}}]
    with pytest.raises(JobError, match=r"a.parquet, rows 1 to 1: column 'tags'"):
        read([("a", 1), ("a", 2)])


@pytest.mark.parametrize(("length", "most_rows"), [(100_000, range(1, 30)), (1, [4096])])
def test_parquet_blocks_are_sized_by_what_their_rows_expand_to(tmp_path, length, most_rows):
    repeated = pa.DictionaryArray.from_arrays([0] * (500 if length > 1 else 5000), ["x" * length])
    pq.write_table(pa.table({"text": repeated}), tmp_path / "a.parquet", store_schema=False)
    (reader,) = Planned(tmp_path, "a.parquet").readers()
    sizes = list(map(len, reader.blocks()))
    assert sum(sizes) == len(repeated) and max(sizes) in most_rows


def test_sparks_timestamps_keep_their_century(tmp_path):
    rows = [{"until": dt.datetime(9999, 12, 31)}, {"until": dt.datetime(1, 1, 1, microsecond=1)}]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, tmp_path / "a.parquet", flavor="spark", store_schema=False)
    assert pq.read_metadata(tmp_path / "a.parquet").schema[0].physical_type == "INT96"
    plan = Planned(tmp_path, "a.parquet")
    assert plan.batch_rows() == plan.values() == rows
