"""Parquet parts that leave out the columns which their subfolders name."""

import io
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.input.harness import Planned

CODE = """
from datetime import *
from decimal import Decimal
from urllib.parse import quote

def mapper(_, line):
    yield None, eval(line)

def folder(_, row):
    return {name}
"""


def run(jobs, rows, name, **output):
    lines = (repr(row).replace("datetime.", "") for row in rows)
    jobs.write({"in/a.txt": "\n".join(lines)})
    folder = {"function": "folder", "omitColumns": True}
    return jobs.run(
        CODE.format(name=name),
        inputs=[{"path": "in", "splitSize": 1}],
        output={"format": "parquet", "folder": folder} | output,
    )


@pytest.mark.parametrize(
    "schema",
    [None, {"year": "int16", "n": "int64", "month": "int8", "note": "string"}],
    ids=["unified", "declared"],
)
def test_other_programs_and_later_jobs_get_the_whole_rows(jobs, schema):
    # The second task has a column more, so the commit rewrites the first one's part.
    rows = [{"year": 2024, "n": 1, "month": 3}, {"year": 2025, "n": 2, "month": 12, "note": "x"}]
    declared = {"schema": [{"name": n, "type": t} for n, t in schema.items()]} if schema else {}
    result = run(jobs, rows, "'year={year}/month={month:02}'.format(**row)", **declared).succeeded()
    assert "pandas" not in result.log
    for part in result.parts.values():
        assert pq.read_schema(io.BytesIO(part)).names == ["n", "note"]

    expected = [[2024, 3, 1], [2025, 12, 2]]
    assert pd.read_parquet(result.output)[["year", "month", "n"]].values.tolist() == expected
    query = f"select year, month::int, n from '{result.output}/**/*.parquet' order by n"
    assert [list(row) for row in duckdb.sql(query).fetchall()] == expected

    later = Planned(jobs.folder, "out")
    assert [[*row.items()] for row in later.values()] == [
        [*(row | {"note": row.get("note")}).items()] for row in rows
    ]
    types = {batch.schema.field("year").type for batch in later.batches()}
    assert types == {pa.int16() if schema else pa.int64()}
    for columns in (["month"], ["n", "year"]):
        wanted = [{name: row[name] for name in columns} for row in rows]
        assert Planned(jobs.folder, "out", columns=columns).values() == wanted


@pytest.mark.parametrize(
    "values", [(date(2025, 3, 1), date(2025, 3, 2)), ("007", "a/b c"), (False, True), (-1, 0)]
)
def test_a_value_keeps_its_type(jobs, values):
    rows = [{"at": value, "n": n} for n, value in enumerate(values)]
    name = "'at=' + quote(str(row['at']), '')"
    result = run(jobs, rows, name).succeeded()
    assert repr(Planned(jobs.folder, "out").values()) == repr(rows)
    assert list(pd.read_parquet(result.output)["n"]) == [0, 1]


@pytest.mark.parametrize(
    ("value", "text", "kind"),
    [
        (None, "__HIVE_DEFAULT_PARTITION__", "int64"),
        (1, "1", "double"),
        (Decimal("1.5"), "1.5", "decimal128(4, 2)"),
        (
            datetime(2025, 3, 1, tzinfo=timezone(timedelta(hours=1))),
            "2025-03-01T00:00+01:00",
            "timestamp[us, tz=UTC]",
        ),
    ],
)
def test_a_name_may_spell_the_value_before_it_gets_the_columns_type(jobs, value, text, kind):
    rows = [{"at": value, "n": 1}]
    schema = [{"name": "at", "type": kind}, {"name": "n", "type": "int64"}]
    run(jobs, rows, repr(f"at={text}"), schema=schema).succeeded()
    assert Planned(jobs.folder, "out").values() == rows


@pytest.mark.parametrize(
    ("row", "output", "message"),
    [
        ({"at": 2, "n": 1}, {}, "subfolder at=1 has 2 in 'at', which pandas, DuckDB"),
        ({"at": None, "n": 1}, {}, "has None in 'at'"),
        ({"at": [1], "n": 1}, {}, "has [1] in 'at'"),
        ({"at": 1}, {}, "omitColumns leaves no column"),
        ({"at": 1, "n": 1}, {"format": "csv"}, "omitColumns needs output.format to be parquet"),
    ],
)
def test_nothing_is_lost(jobs, row, output, message):
    run(jobs, [row], "'at=1'", **output).failed(message)


@pytest.mark.parametrize("value", ["2025-03-01", None])
def test_a_column_that_is_kept_must_agree_with_the_name_too(jobs, value):
    result = run(jobs, [{"at": value, "n": 1}], "'at=2025-03'", folder={"function": "folder"})
    result.failed(f"subfolder at=2025-03 has {value!r} in 'at'")


def test_the_stored_sample_opens_whole(jobs):
    jobs.write({"a.parquet": Path(__file__).with_name("omitted-columns.parquet").read_bytes()})
    rows = [{"day": date(2025, 3, 1), "n": n, "shop": 7} for n in (1, 2)]
    assert Planned(jobs.folder, "a.parquet").values() == rows


def test_a_footer_that_was_carried_to_other_columns_is_ignored(jobs):
    (part,) = run(jobs, [{"at": 1, "n": 2}], "'at=1'").succeeded().parts.values()
    footer = pq.read_metadata(io.BytesIO(part)).metadata
    with pq.ParquetWriter(jobs.folder / "a.parquet", pa.schema({"m": pa.int64()})) as writer:
        writer.write_table(pa.table({"m": [3]}))
        writer.add_key_value_metadata({k: v for k, v in footer.items() if k != b"ARROW:schema"})
    assert Planned(jobs.folder, "a.parquet").values() == [{"m": 3}]
