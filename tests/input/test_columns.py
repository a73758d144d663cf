"""Picking the fields of JSON Lines, and what a mapper is told of a column that is not there."""

import json

import pytest

from mapreduce.errors import JobError, RecordError
from tests.input.harness import planned


@pytest.fixture
def short_reads(monkeypatch):
    """So that Arrow's reader takes over after the first lines."""
    monkeypatch.setattr("mapreduce.formats.read.input_formats.BATCH_BYTES", 64)


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def test_an_unused_field_of_mixed_types_does_not_block_batches(tmp_path, short_reads):
    data = json_lines({"junk": [1, "a", {"b": []}][n % 3], "n": n} for n in range(30))
    with pytest.raises(JobError, match=r"'junk' does not fit .* set columns"):
        planned(tmp_path, "a.jsonl", data).batches()
    plan = planned(tmp_path, "a.jsonl", data, columns=["n"])
    assert plan.values() == plan.batch_rows() == [{"n": n} for n in range(30)]


@pytest.mark.parametrize("size", [20, 10_000])
def test_a_late_field_is_in_every_batch(tmp_path, short_reads, size):
    data = json_lines([*({"n": n} for n in range(30)), {"n": 30, "late": "x"}, {}])
    plan = planned(tmp_path, "a.jsonl", data, columns=["late", "n"], splitSize=size)
    assert {tuple(batch.schema.names) for batch in plan.batches(rows=4)} == {("late", "n")}
    rows = [*((None, n) for n in range(30)), ("x", 30), (None, None)]
    assert plan.values() == plan.batch_rows() == [{"late": late, "n": n} for late, n in rows]


@pytest.mark.parametrize(
    ("line", "message"),
    [(b"[1]", "needs an object"), (b'{"n": 1, "junk": "\xff"}', "byte 0xff")],
)
def test_a_line_that_is_no_row_is_a_bad_record(tmp_path, short_reads, line, message):
    good = json_lines([{"n": 1}] * 20)
    plan = planned(tmp_path, "a.jsonl", good + line, columns=["n"])
    for read in (plan.values, plan.batches):
        with pytest.raises(RecordError, match=f"offset {len(good)}: .*{message}"):
            read()
    assert plan.skipping() == ([{"n": 1}] * 20, [f"offset {len(good)}"])


@pytest.mark.parametrize(
    ("arguments", "how"),
    [
        ("_, rows", {}),
        ("rows", {"steps": [{"mapper": {"function": "mapper", "batchSize": 9}}]}),
        ("_, rows", {"faults": {"maxSkippedRecords": 1}}),
    ],
    ids=["rows", "batches", "skipping"],
)
def test_a_key_error_shows_the_header_that_was_read(jobs, arguments, how):
    jobs.write({"in/a.csv": "Bericht,Mai\nKunde,Stadt\nAl,Oslo\n"})
    result = jobs.run(f"def mapper({arguments}):\n    yield rows['Kunde'], 1\n", **how)
    result.failed(
        "header was read as ['Bericht', 'Mai']. If that is a title above it, set skipRows"
    )


@pytest.mark.parametrize(("name", "warns"), [("txet", True), ("text", False), ("day", False)])
def test_a_name_that_the_first_lines_lack_is_reported(jobs, name, warns):
    jobs.write({"in/day=1/a.jsonl": '{"id": 1}\n', "in/day=1/b.jsonl": '{"text": "a"}\n'})
    result = jobs.run(
        inputs=[{"path": "in", "columns": ["id", name]}], steps=[{}], output={"format": "jsonl"}
    )
    warning = f"columns names ['{name}'], but the first lines have only ['id', 'day', 'text']"
    assert (warning in result.succeeded().log) == warns
    assert ("columns names" in result.log) == warns
