"""Whole jobs, for what planning and reading must agree on with the other tasks."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

COPY = {"steps": [{}], "output": {"format": "jsonl"}}


def test_a_folder_of_mixed_files_is_read_in_path_order(jobs):
    jobs.write(
        {
            "in/a.CSV": '\ufeffn\r\n"1\r\n"\r\n2',
            "in/b/c.jsonl.gz": gzip.compress(b'{"n": "3"}\n'),
            "in/b/empty.csv": "",
            "in/_notes": "skipped",
        }
    )
    pq.write_table(pa.table({"n": ["4", "5"]}), jobs.folder / "in/d.parquet", row_group_size=1)
    result = jobs.run(inputs=[{"path": "in", "splitSize": 4}], processes=2, **COPY).succeeded()
    assert [json.loads(line)["n"] for line in result.lines] == ["1\r\n", "2", "3", "4", "5"]


def test_only_empty_files_give_an_empty_output(jobs):
    jobs.write({"in/a.csv": "", "in/b.parquet": ""})
    assert jobs.run(**COPY).succeeded().lines == []


def test_csv_copies_to_itself_with_a_row_of_empty_fields(jobs):
    text = 'a,b\n"",\n"x\ny",1\n'
    jobs.write({"in/a.csv": text})
    jobs.run(steps=[{}], output={"path": "copy.csv"}).succeeded()
    result = jobs.run(inputs=[{"path": "copy.csv"}], **COPY).succeeded()
    assert list(map(json.loads, result.lines)) == [{"a": "", "b": ""}, {"a": "x\ny", "b": "1"}]


def test_a_ragged_row_fails_the_job_unless_it_may_be_skipped(jobs):
    jobs.write({"in/a.csv": "a,b\n1,2\n3\n4,5\n"})
    jobs.run(**COPY).failed("in/a.csv, offset 8", "has 1 field")
    result = jobs.run(faults={"maxSkippedRecords": 1}, **COPY).succeeded()
    assert [json.loads(line)["a"] for line in result.lines] == ["1", "4"]


def test_a_readers_failure_names_the_file_and_its_line(jobs):
    jobs.write({"in/a.bin": "x"})
    code = """
        def read(file):
            yield 1, open("absent")
    """
    result = jobs.run(code, inputs=[{"path": "in", "reader": "read"}], **COPY)
    result.failed("FileNotFoundError", "in/a.bin", 'open("absent")')


def test_later_rounds_replace_only_the_first_input(jobs):
    jobs.write({"start": "1\n", "again": "10\n"})
    code = """
        def parse(offset, line):
            yield "n", int(line)

        def double(key, number):
            yield key, 2 * number
    """
    step = {
        "inputs": [{"path": path, "mapper": {"function": "parse"}} for path in ("start", "again")],
        "mapper": {"function": "double"},
        "reducer": {"builtin": "sum"},
        "repeat": {"max": 3},
    }
    assert jobs.run(code, steps=[step]).succeeded().lines == [f"n\t{((1 + 10) * 2 + 10) * 2 + 10}"]


def test_a_step_reads_any_earlier_step_even_an_empty_one(jobs):
    jobs.write({"in/a": "x\n"})
    steps = [
        {"name": "lines"},
        {"name": "nothing", "mapper": {"function": "drop"}},
        {"inputs": [{"path": "step://nothing"}, {"path": "step://lines", "splitSize": 1}]},
    ]
    assert jobs.run("def drop(key, value): pass", steps=steps).succeeded().lines == ["0\tx"]


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_parquet_copies_to_itself_with_its_types(jobs, compression):
    table = pa.table({"n": pa.array([1, None], pa.int16()), "x": pa.array([0.5, 1], pa.float32())})
    pq.write_table(table, jobs.folder / "a.parquet")
    output = {"format": "parquet", "compression": compression}
    result = jobs.run(inputs=[{"path": "a.parquet"}], steps=[{}], output=output).succeeded()
    assert pq.read_table(result.output) == table
