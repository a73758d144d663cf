"""Why a step is slow: where its time goes, its heaviest keys and its hottest lines."""

import time

import pytest

import mapreduce_operator
from mapreduce import stopwatch
from mapreduce.shuffle import KeyOrder, MapOutputWriter, loops

SKEWED = """
    def mapper(key, line):
        yield "<hot>\\x1b" + "x" * 5000 if int(line) % 10 else line, 1

    def reducer(key, values):
        yield key[:5], sum(values)
"""
NUMBERS = {"in/a": "".join(f"{n}\n" for n in range(1000))}


def warnings_of(status):
    return [each.message for each in status.conditions if each.type == "Warning"]


@pytest.mark.parametrize("reducer", [{"function": "reducer"}, {"builtin": "identity"}])
def test_a_key_with_most_of_the_first_steps_records_is_named(jobs, reducer):
    jobs.write(NUMBERS)
    first = {"name": "first", "mapper": {"function": "mapper"}, "reducer": reducer}
    status = jobs.run(SKEWED, steps=[first | {"partitions": 3}, {}]).succeeded().status
    (key,) = status.steps[0].heavy_keys
    assert key.records == 900
    assert key.key.startswith("'<hot>\\x1bxxx") and len(key.key) <= 200
    (warning,) = warnings_of(status)
    assert warning.startswith(f"in first, the key {key.key} has 90% of the records")
    assert status.statistics.input_records == 1000
    assert status.statistics.output_records == status.steps[1].statistics.output_records


def test_a_key_that_a_builtin_combines_slows_nothing(jobs):
    jobs.write(NUMBERS)
    steps = [{"mapper": {"function": "mapper"}, "reducer": {"builtin": "sum"}}]
    assert not warnings_of(jobs.run(SKEWED, steps=steps).succeeded().status)


def test_a_keys_share_is_of_what_the_combiner_left(jobs):
    jobs.write({"in/a": "hot\n" * 500, "in/b": "hot\n" * 500})
    code = "def mapper(key, line):\n    yield line * 500, 1"
    steps = [{"mapper": {"function": "mapper"}, "reducer": {"builtin": "sum"}}]
    result = jobs.run(code, steps=steps, inputs=[{"path": "in", "splitSize": 2000}])
    (key,) = result.succeeded().status.steps[0].heavy_keys
    assert key.records == 2 and key.percent > 95


def test_a_skipped_record_is_shown_with_its_place_and_error(jobs):
    jobs.write({"in/a": "1\nx\n"})
    code = "def mapper(key, line):\n    yield int(line), 1"
    status = jobs.run(code, faults={"maxSkippedRecords": 1}).succeeded().status
    (skipped,) = status.steps[0].skipped
    assert (skipped.task, skipped.place) == ("s0-map-00000", "in/a, offset 2")
    assert skipped.error.startswith("ValueError: invalid literal")


def test_time_goes_to_the_activity_in_which_it_passed(jobs, monkeypatch):
    """The job's code moves the stopwatch's clock, so the figures are exact."""
    clock = type("Clock", (), {"now": 0.0, "perf_counter": lambda self: self.now})()
    monkeypatch.setattr(stopwatch, "time", clock)
    monkeypatch.setattr(loops, "set_sampling", lambda wanted: None)
    jobs.write({"in/a": "1\n"})
    code = """
        from mapreduce.stopwatch import time as clock

        def read(file):
            clock.now += 100
            yield None, "record"

        def mapper(key, value):
            clock.now += 100
            yield value, 1

        def combiner(key, values):
            clock.now += 100
            yield key, sum(values)

        def partitioner(key, partitions):
            clock.now += 300
            return 0

        def write(file, pairs):
            clock.now += 400
            list(pairs)
    """
    step = {role: {"function": role} for role in ("mapper", "combiner", "partitioner")}
    result = jobs.run(
        code,
        inputs=[{"path": "in", "reader": "read"}],
        steps=[step | {"reducer": {"builtin": "sum"}, "partitions": 2}],
        output={"writer": "write"},
    )
    (step,) = result.succeeded().status.steps
    spent = step.time
    assert sum(spent.model_dump().values()) == pytest.approx(step.seconds, abs=0.01)
    assert spent.function == pytest.approx(2 * spent.reading, abs=0.002)
    assert spent.shuffle == pytest.approx(3 * spent.reading, abs=0.003)
    assert spent.writing >= 4 * spent.reading - 0.003 > 0


@pytest.mark.skipif(not loops.COMPILED, reason="only the compiled loops are sampled")
def test_the_compiled_loop_tells_the_shuffle_from_the_function(tmp_path):
    def mapper(key, value):
        while not loops.take_sampled()[0]:
            yield from [("key", 1)] * 1000
        time.sleep(0.02)  # A look that had begun ends.
        loops.take_sampled()
        time.sleep(0.15)
        in_function.append(loops.take_sampled())

    in_function = []
    loops.set_sampling(True)
    try:
        MapOutputWriter(tmp_path, KeyOrder(), 1, None, "sum").map_block(mapper, [None], [None])
    finally:
        loops.set_sampling(False)
    assert in_function == [(0, 0)]


@pytest.mark.parametrize(
    ("define", "hot", "fields"),
    [
        ("def", "for _ in range(3_000_000): pass", {}),
        ("def", "time.sleep(0.3)", {"concurrency": 2}),
        ("async def", "await asyncio.sleep(0.3)", {}),
    ],
)
def test_a_profile_finds_the_hottest_line(jobs, monkeypatch, define, hot, fields):
    monkeypatch.chdir(jobs.folder)
    jobs.write({"in/a": "1\n"})
    code = f"import asyncio, time\n{define} mapper(key, line):\n    {hot}\n    return [(line, 1)]"
    manifest = jobs.manifest(code, steps=[{"mapper": {"function": "mapper"} | fields}])
    line = mapreduce_operator.run(manifest, sequential=True, profile=True).steps[0].hot_lines[0]
    assert (line.place, line.function, line.code) == ("job.py, line 3", "mapper", hot)
