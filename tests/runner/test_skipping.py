import json

import pytest

from mapreduce.errors import JobError, UserCodeError

SKIPS = {"maxSkippedRecords": 1000}
FAULTS = {
    "exception": ("raise ValueError('bad')", "ValueError: bad"),
    "exit": ("sys.exit(3)", "sys.exit(3)"),
    "not a pair": ("yield 'bad'", "pair"),
    "bad value": ("yield 1, sys", "unsupported value"),
}
IMPORTS = "import sys\nfrom mapreduce import task\n"
NUMBERS = "".join(f"{number:02d}\n" for number in range(20))
BAD = [0, 7, 8, 19]
GOOD = [number for number in range(20) if number not in BAD]


def skipped(job):
    files = sorted((job.folder / "out" / "_skipped").iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", ["map-only", "shuffled", "batches"])
def test_a_bad_record_leaves_nothing_but_its_entry(stage, fault, kind):
    statement, error = FAULTS[fault]
    source = f"""{IMPORTS}
def mapper(_, line):
    task.count("seen")
    yield int(line), None
    if int(line) in {BAD}:
        task.count("bad")
        {statement}
def batches(batch):
    for line in batch["value"].to_pylist():
        yield from mapper(None, line)
"""
    step = {
        "map-only": {"mapper": {"function": "mapper"}},
        "shuffled": {"mapper": {"function": "mapper"}, "reducer": {"builtin": "identity"}},
        "batches": {"mapper": {"function": "batches", "batchSize": 12}},
    }[kind]
    job = stage(source, NUMBERS, steps=[step], faults=SKIPS)
    assert job.run() == list(map(str, GOOD))
    assert job.successes[0].counters == {"seen": len(GOOD)}
    assert job.count("skipped_records") == len(BAD)
    entries = skipped(job)
    assert [entry["position"] for entry in entries] == [f"offset {3 * n}" for n in BAD]
    assert {(entry["step"], entry["path"]) for entry in entries} == {("step-1", "in/a.txt")}
    assert all(error in entry["error"] for entry in entries)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_reduce_key_is_skipped(stage, fault):
    statement, error = FAULTS[fault]
    source = f"""{IMPORTS}
def mapper(_, line):
    return [(int(line), 1), (int(line), 2)]
def reducer(key, values):
    task.count("seen")
    yield key, next(values) + sum(values)
    if key in {BAD}:
        {statement}
"""
    job = stage(source, NUMBERS, faults=SKIPS)
    assert job.run() == [f"{number}\t3" for number in GOOD]
    assert job.counter("seen") == len(GOOD)
    assert [entry["key"] for entry in skipped(job)] == list(map(str, BAD))
    assert all(error in entry["error"] for entry in skipped(job))


def test_a_second_try_gets_the_record_and_the_values_as_they_were(stage):
    source = """
        from mapreduce import task
        failed = set()
        def fail_once(name):
            task.count(name)
            if name not in failed:
                failed.add(name)
                raise ConnectionError
        def mapper(_, row):
            row["n"] += 1
            yield "k", row
            fail_once("mapper")
        def reducer(key, rows):
            yield key, sum(row.pop("n") for row in rows)
            fail_once("reducer")
        """
    job = stage(source, {"in/a.jsonl": '{"n": 10}\n{"n": 20}\n'}, faults=SKIPS)
    assert job.run() == ["k\t32"]
    assert (job.counter("mapper"), job.counter("reducer")) == (2, 1)
    assert job.count("skipped_records") == 0


def test_large_output_and_large_groups_are_held_on_disk(stage, monkeypatch):
    monkeypatch.setattr("mapreduce.runner.calls.call_policy._CALL_MEMORY", 1000)
    source = """
        def mapper(_, line):
            for number in range(1 if line == "small" else 9000):
                yield line[0], number
            assert line != "map fails"
        def reducer(key, values):
            yield from ((key, value) for value in values)
            assert key != "r"
        """
    job = stage(source, "small\nmap fails\nsame key\nsmall\nreduce fails\n", faults=SKIPS)
    assert job.run() == [f"s\t{number}" for number in [0, *range(9000), 0]]
    assert job.count("skipped_records") == 2


@pytest.mark.parametrize("source", [None, "def mapper(k, v): yield k, v"])
def test_a_record_that_does_not_parse_is_skipped(stage, source):
    steps = [{"mapper": {"function": "mapper"}} if source else {}]
    job = stage(source, {"in/a.jsonl": "1\n{broken\n3\n"}, steps=steps, faults=SKIPS)
    assert job.run() == ["1", "3"]
    assert [(each["path"], each["position"]) for each in skipped(job)] == [
        ("in/a.jsonl", "offset 2")
    ]


def test_a_task_past_the_limit_fails_with_the_last_error(stage):
    statement, error = FAULTS["exception"]
    job = stage(f"{IMPORTS}def mapper(k, v): {statement}", NUMBERS, faults={"maxSkippedRecords": 2})
    with pytest.raises(JobError, match=r"faults.maxSkippedRecords \(2\)") as caught:
        job.run()
    assert error in str(caught.value)
    assert "in/a.txt, offset 6" in str(caught.value)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("def mapper(k, v): task.count('')", JobError, "counter's name"),
        ("def mapper(k, v): raise OSError(28, 'full')", UserCodeError, "full"),
        ("def combiner(k, v): 1 / 0\nreducer = combiner", UserCodeError, "in the combiner"),
    ],
)
def test_what_is_not_a_records_fault_is_not_skipped(stage, source, kind, message):
    with pytest.raises(kind, match=message):
        stage(IMPORTS + source, faults=SKIPS).run()


def test_a_held_batch_is_as_it_was_when_yielded(stage):
    source = """
        import numpy as np, pyarrow as pa
        def f(batch):
            reused = np.zeros(1, int)
            for reused[0] in (1, 2):
                yield pa.record_batch({"value": reused})
        """
    steps = [{"mapper": {"function": "f", "batchSize": 1}}]
    assert stage(source, steps=steps, faults=SKIPS).run() == ["1", "2"]
