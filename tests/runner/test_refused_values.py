"""A value that the output cannot hold is traced to its record, which can be skipped."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce.errors import JobError
from tests.support.soak import soak
from tests.tasks.stage import Stage

SKIPS = {"maxSkippedRecords": 100}
SCHEMA = [{"name": "c", "type": "int8"}]
# The output's fields, a good value, a bad one, and the cause.
REFUSALS = {
    "text": ({}, "str(n)", "'a\\nb'", "line break"),
    "raw": ({"format": "raw"}, "b'%d' % n", "n", "bytes or None"),
    "csv": ({"format": "csv"}, "{'c': n}", "{'c': 'a\\ud83d'}", "surrogate"),
    "csv name": ({"format": "csv"}, "{'c': n}", "{'a\\ud83d': n}", "surrogate"),
    "jsonl": ({"format": "jsonl"}, "{'c': n}", "{1: 0, '1': 0}", "same JSON form"),
    "parquet": ({"format": "parquet"}, "{'c': str(n)}", "{'c': 'a\\ud83d'}", "lone surr"),
    "parquet name": ({"format": "parquet"}, "{'c': n}", "{'a\\ud83d': n}", "surrogate"),
    "parquet lists": ({"format": "parquet"}, "{'c': n}", "{'d': nested(60, list)}", "nested"),
    "parquet dicts": ({"format": "parquet"}, "{'c': n}", "{'d': nested(110, dict)}", "nested"),
    "schema": ({"format": "parquet", "schema": SCHEMA}, "{'c': n}", "{'c': 300}", "int8"),
    "csv schema": ({"format": "csv", "schema": SCHEMA}, "{'c': n}", "{'d': n}", "not in output"),
}
STEPS = {
    "mapper": {"mapper": {"function": "mapper"}},
    "batches": {"mapper": {"function": "batches", "batchSize": 12}},
    "reducer": {"mapper": {"function": "keyed"}, "reducer": {"function": "reducer"}},
}
SOURCE = """
from mapreduce import task
def nested(depth, kind):
    value = 1
    for _ in range(depth):
        value = [value] if kind is list else dict(a=value)
    return value
def mapper(_, line):
    n = int(line)
    task.count("seen")
    for _ in range(n % 3):
        yield None, {good}
    if n in (7, 8, 19):
        task.count("bad")
        yield None, {bad}
def batches(batch):
    for line in batch["value"].to_pylist():
        yield from mapper(None, line)
def keyed(_, line):
    yield int(line), line
def reducer(key, lines):
    yield from mapper(None, next(lines))
def folder(key, value):
    return f"n{{len(str(value)) % 2}}"
"""
BAD = [7, 8, 19]


def numbers(without=()):
    return "".join(f"{number:02d}\n" for number in range(20) if number not in without)


def skipped(job):
    files = sorted((job.folder / "out" / "_skipped").iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def parts(job):
    out = job.folder / "out"
    files = [file for file in out.rglob("part-*") if file.parent.name != "_skipped"]
    return {file.relative_to(out): file.read_bytes() for file in files}


def run(job):
    job.parts = list  # They need not be text.
    job.run()
    return job


def refusing(folder, refusal, step, given, in_folders, **fields):
    output, good, bad, _ = REFUSALS[refusal]
    output = {"path": "out", **output} | ({"folder": {"function": "folder"}} if in_folders else {})
    source = SOURCE.format(good=good, bad=bad)
    return Stage(folder, source, given, steps=[STEPS[step]], output=output, **fields)


@pytest.mark.parametrize(
    ("refusal", "in_folders", "step"),
    [
        *((name, False, "mapper") for name in REFUSALS),
        *(
            soak(name, False, step) if " " in name else (name, False, step)
            for name in REFUSALS
            for step in ("batches", "reducer")
        ),
        *((name, True, step) for name in ("text", "parquet") for step in STEPS),
    ],
)
def test_a_refusal_names_its_record_and_can_be_skipped(stage, tmp_path, refusal, step, in_folders):
    cause = REFUSALS[refusal][-1]
    with pytest.raises(JobError, match=cause) as caught:
        run(refusing(tmp_path / "fails", refusal, step, numbers(), in_folders))
    place = {"mapper": "in/a.txt, offset 21,", "batches": "from offset 0,", "reducer": "key 7,"}
    assert place[step] in str(caught.value)

    job = run(refusing(tmp_path / "skips", refusal, step, numbers(), in_folders, faults=SKIPS))
    clean = run(refusing(tmp_path / "clean", refusal, step, numbers(BAD), in_folders))
    assert parts(job) == parts(clean)
    assert (job.counter("seen"), job.counter("bad")) == (17, 0)
    assert job.count("output_records") == clean.count("output_records")
    assert job.count("skipped_records") == 3
    assert all(cause in entry["error"] for entry in skipped(job))
    records = {
        "mapper": [f"{n:02d}" for n in BAD],
        "batches": [{"key": 3 * n, "value": f"{n:02d}"} for n in BAD],
        "reducer": [[f"{n:02d}"] for n in BAD],
    }
    assert [entry["record"] for entry in skipped(job)] == records[step]


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_copy_names_and_skips_the_row(stage, tmp_path, name):
    def copy(folder, **fields):
        (folder / "in").mkdir(parents=True)
        if name == "a.csv":
            (folder / "in" / name).write_text("c\n1\n2\nmany\n4\n")
        else:
            pq.write_table(pa.table({"c": ["1", "2", "many", "4"]}), folder / "in" / name)
        output = {"path": "out", "format": "parquet", "schema": SCHEMA}
        return run(Stage(folder, None, {}, steps=[{}], output=output, **fields))

    position = "offset 6" if name == "a.csv" else "row 3"
    with pytest.raises(JobError, match=f"(?s)column 'c'.*at in/{name}, {position},.*many"):
        copy(tmp_path / "fails")
    job = copy(tmp_path / "skips", faults=SKIPS)
    assert pq.read_table(job.folder / "out")["c"].to_pylist() == [1, 2, 4]
    assert [(e["position"], e["record"]) for e in skipped(job)] == [(position, {"c": "many"})]


def test_a_builtin_reducers_pair_is_named_and_skipped_alone(stage, tmp_path):
    source = "def mapper(_, line): yield 'k', line.replace('x', '\\n')"
    steps = [{"mapper": {"function": "mapper"}, "reducer": {"builtin": "identity"}}]
    with pytest.raises(JobError, match=r"line break.*\nin the reducer, at key 'k'"):
        Stage(tmp_path / "fails", source, "a\nbxb\nc\n", steps=steps).run()
    job = stage(source, "a\nbxb\nc\n", steps=steps, faults=SKIPS)
    assert job.run() == ["k\ta", "k\tc"]
    assert [(e["recordKey"], e["record"]) for e in skipped(job)] == [("k", ["b\nb"])]


@pytest.mark.parametrize("faults", [{}, SKIPS])
def test_types_that_clash_name_the_later_record_and_are_never_skipped(stage, faults):
    source = "def mapper(_, line): yield None, {'c': line if line == '07' else int(line)}"
    output = {"path": "out", "format": "parquet"}
    with pytest.raises(JobError, match=r"column 'c'.*\nat in/a.txt, offset 21,"):
        run(stage(source, numbers(), steps=[STEPS["mapper"]], output=output, faults=faults))


def test_a_record_is_skipped_whole_however_much_it_yields(stage):
    source = """
        def mapper(_, line):
            yield from ((line, "x" * 100_000) for _ in range(30))
            yield line, "\\n" if line == "b" else "end"
        """
    job = stage(source, "a\nb\nc\n", steps=[STEPS["mapper"]], faults=SKIPS)
    assert [line[0] for line in job.run()] == ["a"] * 31 + ["c"] * 31


def test_a_call_is_skipped_whole_however_many_batches_it_yields(stage):
    source = """
        import pyarrow as pa
        def batches(batch):
            yield batch.select(["value"])
            lines = batch["value"].to_pylist()
            yield pa.record_batch({"value": [line.replace("b", "\\n") for line in lines]})
        """
    job = stage(source, "a\nb\nc\n", steps=[STEPS["batches"]], faults=SKIPS)
    assert job.run() == ["a", "a", "c", "c"]


def test_a_record_of_an_earlier_file_is_named_though_its_pairs_waited(stage):
    source = """
        def mapper(_, line): yield None, line.replace("x", "\\n")
        def folder(key, value): return "all"
        """
    output = {"path": "out", "folder": {"function": "folder"}}
    files = {"in/a": "a\n", "in/b": "b\nx\n", "in/c": "c\n"}
    with pytest.raises(JobError, match="at in/b, offset 2,"):
        stage(source, files, steps=[STEPS["mapper"]], output=output).run()


def test_a_commands_line_is_named(stage):
    steps = [{"mapper": {"command": "cat"}}]
    job = stage(None, b"a\nb\xff\nc\n", steps=steps, output={"path": "out", "format": "parquet"})
    with pytest.raises(JobError, match=r"writing the line b'b\\xff"):
        run(job)


def test_the_list_holds_each_record_as_it_was_read_up_to_a_size(stage):
    source = """
        def mapper(_, row):
            row.clear()
            raise ValueError
        """
    rows = [{"a": [1, None], "b": "é\ud83d"}, {"a": "x" * 2**20}]
    lines = "".join(f"{json.dumps(row)}\n" for row in rows)
    files = {"in/a.jsonl.gz": gzip.compress(lines.encode())}
    whole, large = skipped(run(stage(source, files, steps=[STEPS["mapper"]], faults=SKIPS)))
    assert whole["record"] == rows[0] and "omitted" not in whole
    assert "record" not in large and "1 MiB" in large["omitted"]


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [
        ("a.jsonl", b"1\n", b"{broken"),
        ("a.csv", b"a,b\n1,2\n3,4\n", b"5,6,7"),
        ("a", b"", b"\xe9t"),
    ],
)
def test_the_list_holds_a_line_that_does_not_parse(stage, name, start, line):
    output = {"path": "out", "format": "jsonl"}
    files = {f"in/{name}": start + line + b"\n"}
    (entry,) = skipped(run(stage(None, files, steps=[{}], output=output, faults=SKIPS)))
    assert entry["record"].encode(errors="surrogateescape") == line


def test_a_task_keeps_only_its_share_of_records(stage, monkeypatch):
    monkeypatch.setattr("mapreduce.runner.bad_records.skipped._TASK_BYTES", 100)
    job = run(stage("def mapper(_, line): 1 / 0", numbers(), steps=[STEPS["mapper"]], faults=SKIPS))
    assert ["record" in entry for entry in skipped(job)] == [True] * 3 + [False] * 17


@pytest.mark.parametrize("kind", ["list", "dict"])
def test_the_deepest_value_that_is_written_can_be_read(stage, tmp_path, kind):
    def write(name, depth):
        source = SOURCE.format(good=f"dict(c=nested({depth}, {kind}))", bad="")
        output = {"path": "out", "format": "parquet"}
        return run(Stage(tmp_path / name, source, "1\n", steps=[STEPS["mapper"]], output=output))

    limit = {"list": 48, "dict": 96}[kind]
    table = pq.read_table(write("fits", limit).folder / "out")
    assert str(table["c"][0].as_py()).count("[" if kind == "list" else "{") == limit
    with pytest.raises(JobError, match="column 'c' is nested"):
        write("deeper", limit + 1)


def test_sampling_passes_over_a_line_that_does_not_parse(stage):
    source = "def mapper(_, number): yield number, None"
    step = {"reducer": {"builtin": "identity"}, "partitioner": {"builtin": "range"}}
    steps = [{**STEPS["mapper"], **step, "partitions": 2}]
    job = stage(source, {"in/a.jsonl": "2\n{broken\n1\n"}, steps=steps, faults=SKIPS)
    assert job.run() == ["1", "2"]
    assert [entry["record"] for entry in skipped(job)] == ["{broken"]
