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
from mapreduce.formats.write.jsonl_output import JsonlFormat, to_json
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
    jobs.write({"both/a.csv": "id\n", "both/b.parquet": parquet(SCHEMA.empty_table())})
    assert pq.read_table(io.BytesIO(copy("both", "6.parquet"))).num_rows == 0
    assert copy("a.csv", "5.csv", "def mapper(key, row): yield 1, 2") == b"key,value\n"


def by_day(jobs, day):
    # The second task has a column more, so the commit rewrites the first one's part.
    rows = [{"day": day, "n": 1}, {"day": day * 2, "n": 2, "note": "x"}]
    jobs.write({"in/a.jsonl": "\n".join(map(json.dumps, rows))})
    result = jobs.run(
        "def folder(_, row): return f'day={row[\"day\"]}'",
        steps=[{}],
        inputs=[{"path": "in", "splitSize": 10}],
        output={"format": "parquet", "folder": {"function": "folder"}},
    ).succeeded()
    expected = [{"note": None} | row for row in rows]
    parts = [pq.read_table(io.BytesIO(part)).to_pylist() for part in result.parts.values()]
    assert parts == [[row] for row in expected]
    assert Planned(jobs.folder, "out").values() == expected
    types = {batch.schema.field("day").type for batch in Planned(jobs.folder, "out").batches()}
    assert types == {pa.scalar(day).type}
    return result


def test_pandas_reads_a_string_column_that_also_names_the_folders(jobs):
    result = by_day(jobs, "a")
    assert pd.read_parquet(result.output)[["day", "n"]].values.tolist() == [["a", 1], ["aa", 2]]
    found = duckdb.sql(f"select day, n from '{result.output}/**/*.parquet' order by n")
    assert found.fetchall() == [("a", 1), ("aa", 2)]
    assert "pandas" not in result.log


@pytest.mark.parametrize("day", [1, "1", "007"])
def test_other_such_columns_bring_advice_that_works(jobs, day):
    result = by_day(jobs, day)
    assert "set output.folder.omitColumns, or read it with partitioning=None" in result.log
    # The result is never wrong, so a warning is enough.
    with pytest.raises(pa.ArrowException):
        pd.read_parquet(result.output)
    assert list(pd.read_parquet(result.output, partitioning=None)["day"]) == [day, day * 2]


@pytest.mark.parametrize("key", [1, -1.5, date(2025, 3, 1), None])
@pytest.mark.parametrize("padding", ["", "x" * 2000, "\ud800"], ids=["short", "long", "surrogate"])
def test_json_never_repeats_a_name(key, padding):
    name = "null" if key is None else str(key)
    for write in (to_json, lambda value: JsonlFormat("", "none", None).encode([None], [value])):
        with pytest.raises(JobError, match="two keys of a dict have the same JSON form"):
            write([padding, {key: "a", name: "b"}])
        assert json.loads(write({key: "a", "2": padding})) == {name: "a", "2": padding}
