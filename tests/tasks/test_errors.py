import errno
import os

import pytest

from mapreduce.errors import JobError, UserCodeError

SUM = {"builtin": "sum"}


def failure(job, kind=UserCodeError):
    with pytest.raises(kind) as caught:
        job.run()
    message = str(caught.value)
    assert "worker_image" not in message
    assert "scratch" not in message
    return message


@pytest.mark.parametrize("reducer", ["", "def reducer(k, vs): yield k, sum(vs)"])
def test_a_mappers_error_names_the_record_and_only_the_users_lines(stage, reducer):
    source = f"def parse(text):\n    return int(text)\ndef mapper(_, line):\n    yield 0, parse(line)\n{reducer}"  # noqa: E501
    lines = failure(stage(source, "1\n" * 70_000 + "n/a\n2\n")).splitlines()
    assert [line for line in lines if "^" not in line] == [
        "ValueError: invalid literal for int() with base 10: 'n/a'",
        "in the mapper, at in/a.txt, offset 140000: 'n/a'",
        "Traceback (most recent call last):",
        '  File "job.py", line 4, in mapper',
        "    yield 0, parse(line)",
        '  File "job.py", line 2, in parse',
        "    return int(text)",
        "ValueError: invalid literal for int() with base 10: 'n/a'",
    ]


@pytest.mark.parametrize(
    ("source", "fields", "place"),
    [
        ("def reducer(k, vs): yield k, 1 / (k - 2)", {}, "in the reducer, at key 2"),
        (
            "def combiner(k, vs): yield k, 1 / (k - 2)\nreducer = lambda k, vs: None",
            {},
            "in the combiner, at key 2",
        ),
        (
            "def partitioner(k, n): return 0 // (k - 2)\nreducer = lambda k, vs: None",
            {"partitions": 2},
            "in the partitioner, at key 2",
        ),
        (
            "def read(file): yield 1 / 0",
            {"inputs": [{"path": "in", "reader": "read"}]},
            "in the reader, on in/a.txt",
        ),
        (
            "def write(file, pairs): 1 / 0",
            {"output": {"path": "out", "writer": "write"}},
            "in the writer",
        ),
        (
            "def where(k, v): return str(1 / (k - 2))",
            {"output": {"path": "out", "folder": {"function": "where"}}},
            "in the folder function, at key 2",
        ),
        (
            "def f(batch): 1 / 0",
            {"steps": [{"mapper": {"function": "f", "batchSize": 2}}]},
            "in the mapper, at in/a.txt, on the 2 rows from offset 0",
        ),
        (
            "class mapper:\n def __init__(self): 1 / 0\n def __call__(self, k, v): pass",
            {},
            "while making the mapper mapper",
        ),
        (
            "class reducer:\n def close(self): yield 1 / 0\n def __call__(self, k, v): pass",
            {},
            "in the reducer's close()",
        ),
    ],
)
def test_each_kind_of_function_says_where_it_failed(stage, source, fields, place):
    lines = failure(stage(source, "a\nb\nc\n", **fields)).splitlines()
    assert lines[0].startswith("ZeroDivisionError")
    assert lines[1] == place
    assert lines[3].startswith('  File "job.py"')


def test_a_combiner_that_fails_during_a_spill_is_not_taken_for_the_mapper(stage, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_SHUFFLE_LIMITS", "spill_bytes=1000")
    for mapper in ("", "def mapper(k, v): yield k % 4, v"):
        source = f"{mapper}\ndef combiner(k, vs): yield k, 1 / 0\nreducer = combiner"
        assert "in the combiner, at key 0" in failure(stage(source, "a\n" * 2000))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("import sys; sys.exit(0)", "sys.exit(0)"),
        ("open('absent')", "FileNotFoundError"),
        ("import urllib.parse; urllib.parse.urlsplit('//[')", "in urlsplit"),
        ("raise ValueError('\\udc80' + 'x' * 10**6)", "\\udc80xxx"),
        ("mapper(k, v)", "RecursionError"),
        ("raise BaseException('odd')", "odd"),
        ("next(iter(()))", "StopIteration"),
    ],
)
def test_whatever_the_user_raises_costs_an_attempt(stage, body, message):
    text = failure(stage(f"def mapper(k, v):\n    {body}", "x" * 100_000))
    assert message in text
    assert len(text.encode()) < 8000


def test_a_cause_is_shown_without_the_engines_frames(stage):
    source = """
        def reducer(key, values):
            try:
                list(values), list(values)
            except RuntimeError as error:
                raise ValueError("twice") from error
        """
    assert "second pass" in failure(stage(source))


@pytest.mark.parametrize("skips", [0, 5])
def test_a_full_disk_under_the_users_own_file_fails_the_job(jobs, skips):
    jobs.write({"in": "a\n"})
    code = "def mapper(k, v): open('/dev/full', 'wb', buffering=0).write(b'a')"
    result = jobs.run(code, faults={"maxAttempts": 1, "maxSkippedRecords": skips})
    result.failed("No space left", "in the mapper", 'File "job.py"')


def test_a_full_disk_under_the_engine_is_not_the_users_fault(stage, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        stage("def mapper(k, v): yield k, v").run()


def test_leaving_the_process_is_no_success_in_a_sequential_run(jobs):
    jobs.write({"in": "a\n"})
    result = jobs.run("import os\ndef mapper(k, v): os._exit(0)", faults={"maxAttempts": 1})
    result.failed("os._exit(0) was called", "at in, offset 0")


@pytest.mark.parametrize("builtin", ["sum", "min"])
def test_a_builtins_error_names_the_key(jobs, builtin):
    jobs.write({"in": "a\n"})
    step = {"mapper": {"function": "mapper"}, "reducer": {"builtin": builtin}}
    code = "def mapper(k, v): return [('good', 1), ('mixed', 1), ('mixed', 'two')]"
    jobs.run(code, steps=[step]).failed(f"builtin {builtin}", "for the key", "'mixed'")


@pytest.mark.parametrize("shuffles", [False, True])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield v", "(key, value) pair"),
        ("return [v, 1]", "(key, value) pair"),
        ("return v, 1", "yield key, value"),
        ("return 5", "returned int"),
        ("yield {}, 1", "unsupported key: dict"),
        ("yield v, object()", "unsupported value: object"),
        ("task.count(7)", "must be a string"),
        ("task.count('x' * 101)", "1 to 100"),
        ("task.count('x', 0.5)", "needs an int"),
        ("[task.count(f'c{n}') for n in range(201)]", "at most 200 counters"),
    ],
)
def test_a_broken_rule_fails_the_job_at_the_record(stage, shuffles, body, message):
    source = f"from mapreduce import task\ndef mapper(k, v):\n    if v == 'b':\n        {body}"
    steps = [{"mapper": {"function": "mapper"}} | ({"reducer": SUM} if shuffles else {})]
    text = failure(stage(source, "a\nb\nc\n", steps=steps), JobError)
    assert message in text
    assert "at in/a.txt, offset 2: 'b'" in text


def test_a_counter_must_fit_in_the_status(stage):
    source = "from mapreduce import task\ndef mapper(k, v): task.count('big', 2**63)"
    assert "'big' does not fit" in failure(stage(source), JobError)


def test_a_record_is_shown_with_its_key_when_that_says_more(stage):
    inputs = [{"path": "in", "format": "fixed", "recordSize": 2, "keySize": 1}]
    text = failure(stage("def mapper(k, v): 1 / 0", "kv", inputs=inputs))
    assert "offset 0: (b'k', b'v')" in text


@pytest.mark.parametrize("skips", [0, 1])
def test_quitting_the_debugger_stops_the_run(stage, skips):
    source = "import bdb\ndef mapper(k, v): raise bdb.BdbQuit"
    with pytest.raises(KeyboardInterrupt):
        stage(source, faults={"maxSkippedRecords": skips}).run()
