"""Folders such as `day=2025-03-01` give rows a field."""

import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce.errors import JobError
from tests.input.harness import Planned

every_table = pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])


def write(folder, name, rows):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=1)
    elif path.suffix == ".csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def assert_reads(folder, path, expected, **options):
    """Compares the fields' order too."""
    for size in (1, 10**6):
        plan = Planned(folder, path, splitSize=size, **options)
        assert repr(plan.values()) == repr(plan.batch_rows()) == repr(expected)


@every_table
def test_a_value_is_an_unescaped_string_or_none(tmp_path, kind):
    values = {"": "", "007": "007", "__HIVE_DEFAULT_PARTITION__": None, "a%2Fb=%C3%A9+": "a/b=é+"}
    rows = [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}]
    for text in values:
        write(tmp_path, f"in/zip%20code={text}/plain/x=1.{kind}", rows)
    expected = [row | {"zip code": value} for value in values.values() for row in rows]
    assert_reads(tmp_path, "in", expected)
    types = {batch.schema.field("zip code").type for batch in Planned(tmp_path, "in").batches()}
    assert types == {pa.string()}


@every_table
@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("in", {"year": "2025", "day": "01"}),
        ("./in//", {"year": "2025", "day": "01"}),
        ("in/year=20*/day=01/*", {"year": "2025", "day": "01"}),
        ("in/year=2025", {"day": "01"}),
        ("in/year=2025/**/a.{}", {"day": "01"}),
        ("in/year=2025/day=01/*", {}),
        ("in/year=2025/day=01/a.{}", {}),
    ],
)
def test_only_folders_below_what_is_spelt_out_count(tmp_path, kind, path, fields):
    write(tmp_path, f"in/year=2025/day=01/a.{kind}", [{"a": "1"}])
    assert_reads(tmp_path, path.format(kind), [{"a": "1"} | fields])


@every_table
@pytest.mark.parametrize("columns", [["day"], ["day", "b"], ["b", "a"], ["a", "shop", "day"]])
def test_columns_picks_them(tmp_path, kind, columns):
    rows = [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}]
    for day in "12":
        write(tmp_path, f"in/shop=7/day={day}/a.{kind}", rows)
    whole = [row | {"shop": "7", "day": day} for day in "12" for row in rows]
    expected = [{name: row[name] for name in columns} for row in whole]
    assert_reads(tmp_path, "in", expected, columns=columns)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_picked_column_must_be_in_the_file_or_above_it(tmp_path, kind):
    for name in ("day=1/a", "other/a"):
        write(tmp_path, f"in/{name}.{kind}", [{"a": "1", "b": "2"}])
    with pytest.raises(JobError, match=r"other/a.*columns names 'day'"):
        Planned(tmp_path, "in", columns=["a", "day"]).values()


@every_table
@pytest.mark.parametrize("options", [{}, {"columns": ["day"]}])
def test_a_field_in_the_file_wins(tmp_path, kind, options):
    write(tmp_path, f"in/day=1/a.{kind}", [{"day": "Monday"}])
    assert_reads(tmp_path, "in", [{"day": "Monday"}], **options)


@pytest.mark.parametrize("last", [{}, {"day": None}, {"day": "own"}])
def test_each_json_row_decides_for_itself_in_batches_too(tmp_path, monkeypatch, last):
    monkeypatch.setattr("mapreduce.formats.read.input_formats.BATCH_BYTES", 32)
    rows = [{"n": n} for n in range(12)] + [{"n": 12} | last]
    write(tmp_path, "in/day=1/a.jsonl", rows)
    assert_reads(tmp_path, "in", [row | {"day": row.get("day", "1")} for row in rows])


def test_a_file_with_no_header_gets_them_after_its_own(tmp_path):
    write(tmp_path, "in/day=1/a.csv", [{"x": "y"}])
    expected = [{"a": "x", "day": "1"}, {"a": "y", "day": "1"}]
    assert_reads(tmp_path, "in", expected, header=False, columns=["a"])


def test_what_is_no_row_stays_as_it_is(tmp_path):
    write(tmp_path, "in/day=1/a.jsonl", [[1], "b"])
    assert Planned(tmp_path, "in").values() == [[1], "b"]
    assert Planned(tmp_path, "in", format="text").values() == ["[1]", '"b"']


def test_a_copy_of_what_pandas_partitioned_has_every_column(jobs):
    frame = pd.DataFrame({"n": [1, 2], "day": ["2025-03-01", "2025-03-02"]})
    frame.to_parquet(jobs.folder / "sales", partition_cols=["day"])
    how = {"inputs": [{"path": "$(from)"}], "params": {"from": f"{jobs.folder}/sales"}}
    result = jobs.run(steps=[{}], output={"format": "parquet"}, **how).succeeded()
    parts = [pq.read_table(io.BytesIO(part)) for part in result.parts.values()]
    assert pa.concat_tables(parts).to_pydict() == frame.to_dict("list")
