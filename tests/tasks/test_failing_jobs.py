"""Whole jobs whose code is wrong, or meets bad records."""

import json

import pytest


@pytest.mark.parametrize(
    ("code", "phrases"),
    [
        ("def mapper(k, v)\n  pass", ["SyntaxError", 'File "job.py", line 1', "def mapper(k, v)"]),
        ("import absent", ["No module named 'absent'", "code.requirements"]),
        ("def mapper(k, v): open('in/a')", ["FileNotFoundError", "list it in files"]),
        ("def maper(k, v): pass", ["mapper", "maper"]),
        ("def mapper(k, v): yield k, int(v)", ["ValueError", "in/a, offset 2: 'x'", "int(v)"]),
        ("def reducer(k, vs): yield k, int(*vs)", ["ValueError", "at key 2", "int(*vs)"]),
        ("def mapper(k, v): raise SystemExit", ["sys.exit(None)", "in/a, offset 0"]),
        ("def mapper(k, v): yield k, v, 1", ["pair", "in/a, offset 0"]),
        ("def reducer(k, vs): yield 5", ["pair", "at key 0"]),
        ("def mapper(k, v): yield {v}, 1", ["unsupported key: set", "in/a, offset 0"]),
        ("def reducer(k, vs): yield k, vs", ["unsupported value", "at key 0"]),
        ("def combiner(k, vs): yield 9, 9\nreducer = combiner", ["keep its key", "combiner, at"]),
        ("def partitioner(k, n): return n\nreducer = partitioner", ["must return an int"]),
    ],
)
def test_the_message_names_the_cause_and_the_old_output_stays(jobs, code, phrases):
    jobs.write({"in/a": "1\nx\n", "out/part-00000": "old\n"})
    result = jobs.run(code, output={"ifExists": "replace"}, partitions=2).failed(*phrases)
    assert "worker_image" not in result.status.message
    assert result.lines == ["old"]
    assert not (result.output / "_SUCCESS").exists()


def test_an_exception_costs_one_attempt_and_its_counts_are_dropped(jobs):
    jobs.write({"in/a": "a\n"})
    code = """
        from mapreduce import task
        def mapper(_, line):
            task.count("records")
            assert task.attempt == 2
            yield line, task.id
        """
    result = jobs.run(code).succeeded()
    assert result.lines == ["a\ts0-map-00000"]
    assert result.status.counters == {"records": 1}
    assert result.status.steps[0].map.failed == 2


@pytest.mark.parametrize("target", ["../data/out", "../data/out/part-00000", "../data"])
def test_a_link_from_the_input_to_the_output_is_refused(jobs, target):
    jobs.write({"in/a": "a\n", "data/out/part-00000": "old\n"})
    (jobs.folder / "in/earlier").symlink_to(target)
    result = jobs.run(steps=[{}], output={"path": "data/out", "ifExists": "replace"})
    assert result.failed("a link in the input leads to the output").lines == ["old"]


def test_what_others_keep_in_the_temporary_folder_stays(jobs):
    jobs.write({"in/a": "a\n", "out/_temporary/mine/notes": "kept"})
    assert jobs.run(steps=[{}]).status.phase == "Succeeded"
    assert (jobs.folder / "out/_temporary/mine/notes").read_text() == "kept"


def skipped(result):
    files = sorted((result.output / "_skipped").iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_the_limit_on_skipping_is_for_the_whole_job(jobs):
    jobs.write({"in/a": "x\n1\nx\n2\nx\n3\n"})
    fields = {"inputs": [{"path": "in", "splitSize": 4}]}
    code = "def mapper(k, v): yield None, int(v)"
    too_many = jobs.run(code, faults={"maxSkippedRecords": 2}, **fields)
    too_many.failed("maxSkippedRecords", "ValueError: invalid literal", "at in/a, offset 8")
    result = jobs.run(code, faults={"maxSkippedRecords": 3}, **fields).succeeded()
    assert result.lines == ["1", "2", "3"]
    assert result.status.statistics.skipped_records == 3


def test_real_workers_skip_crashes_in_every_step_without_using_attempts(jobs):
    jobs.write({"in/a": "".join(f"{number:03d}\n" for number in range(200))})
    code = """
        import ctypes
        from mapreduce import task
        def parse(_, line):
            task.count("parsed")
            yield int(line) % 10, 1
            if int(line) >= 150:
                ctypes.string_at(0)
        def add(key, ones):
            yield key, sum(ones)
            if key == 3:
                ctypes.string_at(0)
        def check(key, total):
            yield key, total // (key != 4)
        """
    result = jobs.run(
        code,
        processes=2,
        inputs=[{"path": "in", "splitSize": 350}],
        steps=[
            {"mapper": {"function": "parse"}, "reducer": {"function": "add"}, "partitions": 2},
            {"name": "check", "mapper": {"function": "check"}},
        ],
        faults={"maxSkippedRecords": 52, "maxAttempts": 1},
    ).succeeded()
    assert sorted(result.lines) == [f"{key}\t15" for key in range(10) if key not in (3, 4)]
    assert result.status.counters == {"parsed": 150}
    entries = skipped(result)
    assert [each["position"] for each in entries[:50]] == [
        f"offset {4 * number}" for number in range(150, 200)
    ]
    assert [(each["step"], each.get("key")) for each in entries[50:]] == [
        ("step-1", "3"),
        ("check", None),
    ]


def test_a_slow_mapper_that_advances_or_counts_is_not_timed_out(jobs):
    jobs.write({"in/a": "record\n" * 25, "in/b": "counts\n"})
    code = """
        import time
        from mapreduce import task
        def mapper(_, line):
            for _ in range(25 if line == "counts" else 1):
                time.sleep(0.1)
                if line == "counts":
                    task.count("steps")
        """
    result = jobs.run(
        code,
        processes=2,
        inputs=[{"path": "in/a"}, {"path": "in/b"}],
        faults={"taskTimeout": "2s", "maxAttempts": 1},
    )
    assert result.succeeded().status.counters == {"steps": 25}


@pytest.mark.parametrize("reducer", ["", "def reducer(k, vs): yield from ((k, v) for v in vs)"])
def test_held_back_values_are_as_they_were_when_yielded(jobs, reducer):
    jobs.write({"in/a": "x\n"})
    code = f"""
        def mapper(_, line):
            inner = [1]
            row = {{"n": 1}}
            yield from ((None, value) for value in (inner, row, (inner,), {{"in": inner}}))
            inner[0] = row["n"] = 2
        {reducer}
        """
    result = jobs.run(code, faults={"maxSkippedRecords": 1}, output={"format": "jsonl"})
    assert result.succeeded().lines == ["[1]", '{"n":1}', "[[1]]", '{"in":[1]}']
