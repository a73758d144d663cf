import csv
import gzip
import io
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mapreduce.errors import JobError
from mapreduce.formats.write import row_groups
from mapreduce.formats.write.csv_output import CsvFormat


def rows(*values):
    return [(None, value) for value in values]


def column(*values):
    return rows(*({"c": value} for value in values))


def tables(files):
    return [pq.read_table(io.BytesIO(data)) for data in files.values()]


def declare(**types):
    return [{"name": name, "type": kind} for name, kind in types.items()]


@pytest.mark.parametrize("name", ["csv", "jsonl", "parquet"])
def test_pandas_and_duckdb_read_the_folder_as_it_stands(disk_job, disk, name):
    first = [("a", {"n": 1, "note": None})]
    last = [("b", {"note": 'say "hi",\nthen go', "n": 2.5}), ("c", {"n": 3})]
    disk_job(format=name).run([], first, [], last)
    query = f"select key, n::double, note from '{disk.path}/*.{name}' order by key"
    assert duckdb.sql(query).fetchall() == [
        ("a", 1, None),
        ("b", 2.5, 'say "hi",\nthen go'),
        ("c", 3, None),
    ]
    read = {"csv": pd.read_csv, "jsonl": lambda path: pd.read_json(path, lines=True)}.get(name)
    parts = sorted(disk.root.glob("part-*"))
    frame = pd.concat(map(read, parts)) if read else pd.read_parquet(disk.path)
    assert list(frame["key"]) == ["a", "b", "c"] and list(frame["n"]) == [1, 2.5, 3]


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_an_output_with_no_rows_can_be_read(disk_job, disk, name):
    disk_job(format=name).run([], [])
    assert duckdb.sql(f"select count(*) from '{disk.path}/*.{name}'").fetchall() == [(0,)]


def test_csv_parts_share_a_header(job):
    files = job(format="csv", compression="gzip").run(
        rows({"a": "x\ry"}, {"b": (1, "é")}, {}), [], rows({"b": None, "c": 0.5}), block=1
    )
    assert [gzip.decompress(data).decode() for data in files.values()] == [
        'a,b,c\n"x\ry",,\n,"[1,""é""]",\n"",,\n',
        "a,b,c\n",
        "a,b,c\n,,0.5\n",
    ]


@settings(max_examples=60)
@given(st.lists(st.tuples(*[st.text('a ,"\r\né', max_size=3)] * 2), min_size=1, max_size=4))
def test_csv_from_pairs_and_from_batches_reads_back_as_it_was(table):
    form = CsvFormat("", "none", None, ",")
    dicts = [dict(zip("xy", row, strict=True)) for row in table]
    chunk = form.encode([None] * len(table), dicts)
    assert form.encode_batch(pa.RecordBatch.from_pylist(dicts)) == chunk
    assert list(map(tuple, csv.reader(io.StringIO(chunk.lines.decode(), newline="")))) == table


def test_only_parts_whose_schema_differs_are_rewritten(disk_job, disk):
    job = disk_job(format="parquet").stage_parts(column(1.5), column(2))
    staged = {path.stat().st_ino for path in disk.root.rglob("*")}
    job.seal(2)
    assert [p.stat().st_ino in staged for p in sorted(disk.root.glob("part-*"))] == [True, False]


EAST = timezone(timedelta(hours=2))
NOON = datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([None, 1, 2.5], "double", None),
        ([None, None], "string", None),
        ([Decimal("1.5"), Decimal("100.25")], "decimal128(5, 2)", None),
        ([[], (1,), np.array([2.5])], "list<element: double>", [[], [1], [2.5]]),
        ([NOON.replace(tzinfo=EAST), NOON.replace(tzinfo=UTC)], "timestamp[us, tz=UTC]", None),
        (
            [None, {"a": 1}, {"b": "x", "a": None}],
            "struct<a: int64, b: string>",
            [None, {"a": 1, "b": None}, {"a": None, "b": "x"}],
        ),
    ],
)
def test_types_unify_alike_within_a_block_between_blocks_and_between_parts(
    disk_job, values, kind, expected
):
    job = disk_job(format="parquet")
    files = job.run(column(*values))
    assert files == disk_job(format="parquet", ifExists="replace").run(column(*values), block=1)
    spread = disk_job(format="parquet", ifExists="replace").run(*map(column, values), [])
    for table in (*tables(files), pa.concat_tables(tables(spread))):
        assert str(table.schema.field("c").type) == kind
        assert table["c"].to_pylist() == (expected or values)


@pytest.mark.parametrize(
    "values",
    [
        [1, "one"],
        ["text", b"bytes"],
        [1.5, True],
        [1, True],
        [date(2024, 1, 2), NOON],
        [NOON, NOON.replace(tzinfo=UTC)],
        [NOON, 5],
        [["text"], [b"bytes"]],
        [{"a": 1}, {"a": "x"}],
        [["a"], "text"],
        [2**60 + 1, 0.5],
        [1, 2**64],
        [Decimal("1.5"), 0.1],
        [Decimal("1.5"), 2],
    ],
    ids=repr,
)
@pytest.mark.parametrize("apart", [False, True])
def test_a_mismatch_names_the_column(disk_job, values, apart):
    with pytest.raises(JobError, match="column 'c"):
        disk_job(format="parquet").run(*(map(column, values) if apart else [column(*values)]))


def test_parquet_is_unified_on_each_store(job):
    files = job(format="parquet", compression="zstd").run(column(1), [], rows({"d": "x"}))
    assert list(files) == [f"part-0000{number}.zst.parquet" for number in range(3)]
    assert pa.concat_tables(tables(files)).to_pydict() == {"c": [1, None], "d": [None, "x"]}


def test_batches_keep_their_types(disk_job):
    batch = pa.record_batch(
        {
            "small": pa.array([1, None], pa.int8()),
            "when": pa.array([1, 2], pa.timestamp("ns", "Europe/Paris")),
            "tags": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.uint64())),
            "point": pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)),
        }
    )
    full, empty = tables(disk_job(format="parquet").run(batch, []))
    assert full.to_batches() == [batch] and empty.schema == full.schema


def test_row_groups_are_bounded_and_do_not_depend_on_blocks(disk_job, monkeypatch):
    monkeypatch.setattr(row_groups, "_GROUP_BYTES", 2000)
    pairs = [(str(n), {"list": [n] * (n % 3), "maybe": n if n > 99 else None}) for n in range(500)]
    files = disk_job(format="parquet").run(pairs, block=37)
    assert files == disk_job(format="parquet", ifExists="replace").run(pairs)
    assert pq.ParquetFile(io.BytesIO(files["part-00000.parquet"])).num_row_groups > 5


def test_a_declared_schema_orders_fills_and_converts(disk_job):
    schema = declare(
        n="uint64",
        key="string",
        price="decimal128(6, 2)",
        day="date32",
        at="timestamp[ms, tz=UTC]",
        point="struct<x: float32, tags: list<string>>",
        counts="map<string, int16>",
    )
    pairs = [
        ("a", {"n": 2**64 - 1, "price": 3, "day": "2024-01-02", "at": NOON.replace(tzinfo=EAST)}),
        ("b", {"price": Decimal("1.5"), "day": "", "point": {"x": 1}, "counts": {"a": 1}}),
        ("c", None),
    ]
    full, empty = tables(disk_job(format="parquet", schema=schema).run(pairs, []))
    assert empty.schema == full.schema
    assert full.to_pydict() == {
        "n": [2**64 - 1, None, None],
        "key": ["a", "b", "c"],
        "price": [3, Decimal("1.5"), None],
        "day": [date(2024, 1, 2), None, None],
        "at": [NOON.replace(tzinfo=EAST), None, None],
        "point": [None, {"x": 1, "tags": None}, None],
        "counts": [None, [("a", 1)], None],
    }
    assert full.schema.names == [declared["name"] for declared in schema]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("csv", [b"b,a\n,1.0\n", b"b,a\n"]), ("jsonl", [b'{"b":null,"a":1.0}\n', b""])],
)
def test_a_declared_schema_shapes_text_formats(disk_job, name, expected):
    job = disk_job(format=name, schema=declare(b="string", a="double"))
    assert list(job.run(rows({"a": 1}), []).values()) == expected


@pytest.mark.parametrize("name", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("kind", "row", "named"),
    [
        ("int8", {"c": 300}, "c"),
        ("int64", {"c": 1.5}, "c"),
        ("float32", {"c": 1e300}, "c"),
        ("int64", {"c": "many"}, "c"),
        ("string", {"c": 1}, "c"),
        ("struct<a: int8>", {"c": {"b": 1}}, "c"),
        ("int64", {"c": 1, "extra": 2}, "extra"),
    ],
)
def test_a_row_that_breaks_the_declared_schema_names_the_column(disk_job, name, kind, row, named):
    with pytest.raises(JobError, match=f"column '{named}'"):
        disk_job(format=name, schema=declare(c=kind)).run(rows(row))


def test_a_tuple_of_several_types_suggests_columns(disk_job):
    with pytest.raises(JobError, match=r"'key' .* a dict with a field for each item"):
        disk_job(format="parquet").run([(("a", 1), 2)])
