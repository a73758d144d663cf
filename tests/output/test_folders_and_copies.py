"""What whole jobs leave for other programs, and for the next job."""

import io
import json
from datetime import date

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce.errors import JobError
from mapreduce.formats.writing.jsonl import JsonlFormat, to_json
from tests.input.harness import Planned

SCHEMA = pa.schema({"id": pa.int32(), "seen": pa.date32()})


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return file.getvalue()


def test_a_copy_with_no_rows_keeps_its_columns(jobs):
    jobs.write({"a.csv": "b,a\n", "a.parquet": parquet(SCHEMA.empty_table())})

    def copy(source, target, code=None):
        result = jobs.run(
            code,
            inputs=[{"path": source}],
            output={"path": target},
            **({} if code else {"steps": [{}]}),
        )
        (part,) = result.succeeded().parts.values()
        return part

    assert copy("a.csv", "1.csv") == b"b,a\n"
    assert copy("a.parquet", "2.csv") == b"id,seen\n"
    assert pq.read_schema(io.BytesIO(copy("a.parquet", "3.parquet"))) == SCHEMA
    assert pq.read_schema(io.BytesIO(copy("a.csv", "4.parquet"))).names == ["b", "a"]
    assert copy("a.csv", "5.csv", "def mapper(key, row): yield 1, 2") == b"key,value\n"


BY_DAY = """
from datetime import date

def mapper(_, row):
    yield None, {"day": date.fromisoformat(row.pop("day")), "month": 3, "shop": "a", **row}

def folder(_, row):
    return f"shop={row['shop']}/month={row['month']:02}/day={row['day']}"
"""


def test_a_column_that_names_a_parquet_folder_is_read_once_by_everyone(jobs):
    # The second task has a column more, so the commit rewrites the first one's part.
    rows = [{"day": "2025-03-01", "n": 1}, {"day": "2025-03-02", "n": 2, "note": "x"}]
    jobs.write({"in/a.jsonl": "\n".join(map(json.dumps, rows))})
    output = {"format": "parquet", "folder": {"function": "folder"}}
    out = (
        jobs.run(BY_DAY, inputs=[{"path": "in", "splitSize": 31}], output=output).succeeded().output
    )
    expected = [
        {"day": date(2025, 3, n), "month": 3, "shop": "a", "n": n, "note": note}
        for n, note in [(1, None), (2, "x")]
    ]
    frame = pd.read_parquet(out)
    assert frame[["day", "month", "shop", "n"]].values.tolist() == [
        [row["day"], 3, "a", row["n"]] for row in rows
    ]
    found = duckdb.sql(f"select day, n from '{out}/**/*.parquet' order by n").fetchall()
    assert found == [(row["day"], row["n"]) for row in expected]
    assert repr(Planned(jobs.folder, "out").values()) == repr(expected)
    assert Planned(jobs.folder, "out", columns=["month"]).values() == [{"month": 3}] * 2


def test_a_column_that_says_more_than_its_folder_stays(jobs):
    jobs.write({"in/a.csv": "day,n\n2025-03-01 10:00,1\n"})
    code = "def folder(_, row): return 'day=' + row['day'][:10]"
    output = {"format": "parquet", "folder": {"function": "folder"}}
    (part,) = jobs.run(code, steps=[{}], output=output).succeeded().parts.values()
    assert pq.read_table(io.BytesIO(part)).to_pylist() == [{"day": "2025-03-01 10:00", "n": "1"}]


@pytest.mark.parametrize("key", [1, -1.5, date(2025, 3, 1), None])
@pytest.mark.parametrize("padding", ["", "x" * 2000, "\ud800"], ids=["short", "long", "surrogate"])
def test_json_never_repeats_a_name(key, padding):
    name = "null" if key is None else str(key)
    for write in (to_json, lambda value: JsonlFormat("", "none", None).encode([None], [value])):
        with pytest.raises(JobError, match="two keys of a dict have the same JSON form"):
            write([padding, {key: "a", name: "b"}])
        assert json.loads(write({key: "a", "2": padding})) == {name: "a", "2": padding}
