"""`async def`, `concurrency` and `retries` give what a plain function gives."""

import asyncio
import io
import json
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce import task, testing
from mapreduce.runner.calls import caller
from tests.slices.costly import calls, costly

FILES = {
    f"in/{name}.jsonl": "".join(
        "{broken\n" if n == 11 else f'{{"n": {n + start}}}\n' for n in range(20)
    )
    for name, start in (("a", 0), ("b", 20), ("c", 40))
}
CODE = """
    import asyncio, time
    from mapreduce import task

    def work(row):
        n = row.pop("n")
        task.count(task.input_path)
        yield n % 9, n / 7
        if n % 13 == 5:
            raise ValueError(n)
        yield task.input_path[3], n

    def total(key, values):
        task.count("keys")
        yield str(key), sum(values)
        if key == 4:
            raise KeyError(key)

    def plain(_, row):
        time.sleep(-row["n"] % 3 / 1000)
        return work(row)

    def plain_batch(batch):
        return [pair for row in batch.to_pylist() for pair in work(row)]

    async def yielding(_, row):
        await asyncio.sleep(-row["n"] % 3 / 1000)
        for pair in work(row):
            yield pair
            await asyncio.sleep(0)

    async def returning_batch(batch):
        await asyncio.sleep(0.001)
        return plain_batch(batch)

    class Total:
        def __init__(self):
            self.loop = asyncio.get_running_loop()

        async def __call__(self, key, values):
            await asyncio.sleep(0.001)
            assert self.loop is asyncio.get_running_loop()
            return list(total(key, values))

        async def close(self):
            assert self.loop is asyncio.get_running_loop()
"""


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(caller, "FIRST_BACKOFF", 0.001)


@pytest.mark.parametrize("batches", [False, True])
def test_every_way_of_calling_gives_the_same_parts_counters_and_skipped_records(jobs, batches):
    jobs.write(FILES)
    plain, waiting = ("plain_batch", "returning_batch") if batches else ("plain", "yielding")
    ways = [
        (plain, "total", {}),
        (plain, "total", {"concurrency": 5, "retries": 2}),
        (waiting, "Total", {}),
    ]
    seen = []
    for number, (mapper, reducer, options) in enumerate(ways):
        step = {
            "mapper": {"function": mapper, **options} | ({"batchSize": 6} if batches else {}),
            "reducer": {"function": reducer, **options},
            "partitioner": {"builtin": "range"},
            "partitions": 2,
        }
        output, faults = {"path": f"out{number}"}, {"maxSkippedRecords": 20}
        result = jobs.run(CODE, steps=[step], output=output, faults=faults).succeeded()
        lists = sorted((result.output / "_skipped").iterdir())
        seen.append((result.parts, result.status.counters, [each.read_text() for each in lists]))
    assert seen[0] == seen[1] == seen[2]
    _, counters, lists = seen[0]
    assert counters == {"in/a.jsonl": 17, "in/b.jsonl": 19, "in/c.jsonl": 17, "keys": 11}
    assert len("".join(lists).splitlines()) == 3 + 4 + 1


@pytest.mark.parametrize(
    "mapper", [{"function": "yielding"}, {"function": "plain", "concurrency": 8}]
)
def test_a_failure_names_the_first_bad_record_and_its_line(jobs, mapper):
    jobs.write({"in/a.jsonl": "".join(f'{{"n": {n}}}\n' for n in range(40))})
    result = jobs.run(CODE, steps=[{"mapper": mapper}])
    result.failed("ValueError: 5", "in/a.jsonl, offset 45", "raise ValueError(n)")
    assert "worker_image" not in result.status.message


def test_a_failure_waits_for_no_later_call_that_would_not_be_kept(jobs):
    code = """
        import asyncio

        class mapper:
            async def __call__(self, offset, _):
                await asyncio.sleep(0.1 if offset == 0 else 3600)
                raise ValueError("the first")
    """
    jobs.write({"in/a.txt": "a\nb\n"})
    step = {"mapper": {"function": "mapper", "concurrency": 2}}
    jobs.run(code, steps=[step]).failed("ValueError: the first")


def test_a_failure_in_a_unit_test_starts_no_more_calls_and_waits_for_no_later_one():
    started = []

    async def mapper(key, _):
        started.append(key)
        await asyncio.sleep(0 if key == 0 else 3600)
        raise ValueError(key)

    with pytest.raises(ValueError, match="0"):
        testing.run(enumerate(range(500)), mapper, concurrency=2)
    assert len(started) <= 4


def test_a_refused_row_of_an_async_batch_is_skipped_alone(jobs):
    jobs.write({"in/a.txt": "".join(f"{n}\n" for n in range(12))})
    code = """
        async def f(batch):
            return [(None, "a\\nb" if line == "7" else line) for line in batch["value"].to_pylist()]
    """
    steps = [{"mapper": {"function": "f", "batchSize": 5}}]
    result = jobs.run(code, steps=steps, faults={"maxSkippedRecords": 1}).succeeded()
    assert result.lines == [str(n) for n in range(12) if n != 7]
    (listed,) = (result.output / "_skipped").iterdir()
    assert json.loads(listed.read_text())["record"]["value"] == "7"


def test_sixteen_async_calls_are_in_flight_and_a_slow_one_holds_up_no_other():
    flying, most, done, others_done = set(), [], [], asyncio.Event()

    async def mapper(key, _):
        flying.add(key)
        most.append(len(flying))
        await (others_done.wait() if key == 0 else asyncio.sleep(0.002))
        flying.remove(key)
        done.append(key)
        if len(done) == 299:
            others_done.set()
        yield key, None

    records = [(n, None) for n in range(300)]
    assert testing.run(records, mapper).pairs == records
    assert (max(most), done[-1]) == (16, 0)


def test_a_plain_function_runs_on_as_many_threads_as_it_asks_for():
    together = threading.Barrier(7, timeout=30)

    def reducer(key, values):
        together.wait()
        yield key, (sum(values), threading.get_ident())

    pairs = testing.run([(n % 14, 1) for n in range(28)], None, reducer, concurrency=7).pairs
    assert [(key, value[0]) for key, value in pairs] == [(n, 2) for n in range(14)]
    assert len({value[1] for _, value in pairs}) == 7


def test_a_retry_gets_a_fresh_record_and_drops_what_the_failed_call_gave():
    calls = []

    def mapper(key, row):
        calls.append(key)
        task.count("calls")
        yield key, row.pop("n")
        if key == 1 and calls.count(1) < 4:
            raise ConnectionError

    result = testing.run([(n, {"n": n}) for n in range(3)], mapper, retries=3)
    assert (result.pairs, result.counters) == ([(0, 0), (1, 1), (2, 2)], {"calls": 3})
    assert calls == [0, 1, 1, 1, 1, 2]
    calls.clear()
    with pytest.raises(ConnectionError):
        testing.run([(n, {"n": n}) for n in range(3)], mapper, retries=2)
    assert calls == [0, 1, 1, 1]


def test_a_retried_reducer_reads_values_again_that_did_not_fit_in_memory():
    tried = []

    async def reducer(key, values):
        tried.append(size := sum(map(len, values)))
        if len(tried) == 1:
            raise TimeoutError
        for _ in range(3000):
            yield key, "y" * 1000
        yield key, size

    result = testing.run([(1, "x" * 1000)] * 2000, None, reducer, concurrency=200, retries=1)
    assert tried == [2_000_000] * 2
    assert result.pairs == [(1, "y" * 1000)] * 3000 + [(1, 2_000_000)]


@pytest.mark.parametrize("processes", [0, 1])
def test_calls_stop_running_ahead_of_a_slow_one_once_they_hold_too_much(jobs, processes):
    code = """
        import asyncio

        started = []

        async def mapper(offset, _):
            started.append(offset)
            seen = 0
            while offset == 0 and seen != (seen := len(started)):
                await asyncio.sleep(0.2)
            yield seen, "x" * (2 << 20)
    """
    jobs.write({"in/a.txt": "a\n" * 60})
    steps = [{"mapper": {"function": "mapper", "concurrency": 4}}]
    result = jobs.run(code, steps=steps, processes=processes)
    seen = [int(line[:9].split()[0]) for line in result.lines]
    assert len(seen) == 60
    assert seen[0] <= 33 + 2 * 4


@pytest.mark.parametrize("reducer", [{"builtin": "sum"}, {"command": "cat"}])
def test_only_a_function_takes_these_fields(jobs, reducer):
    with pytest.raises(ValueError, match="need a function"):
        jobs.run(steps=[{"reducer": reducer | {"retries": 1}}])


@pytest.mark.parametrize("name", ["a.txt", "a.parquet"])
@pytest.mark.parametrize("options", [{}, {"retries": 1}, {"batchSize": 10}])
def test_progress_moves_evenly_through_a_small_file(stage, monkeypatch, name, options):
    data = b"a\n" * 1000
    if name == "a.parquet":
        pq.write_table(pa.table({"n": range(1000)}), sink := io.BytesIO())
        data = sink.getvalue()
    source = "from mapreduce import task\ndef f(*record): task.look()"
    job = stage(source, {f"in/{name}": data}, steps=[{"mapper": {"function": "f", **options}}])
    seen = []
    monkeypatch.setattr(task, "look", lambda: seen.append(job.progress.how_far()), raising=False)
    job.run()
    evenly = [n / len(seen) for n in range(len(seen))]
    assert [fraction for _, fraction in seen] == pytest.approx(evenly, abs=0.02)


def test_a_plain_wrapper_around_an_async_function_is_explained(jobs):
    jobs.write({"in": "a\n"})
    code = "async def ask(_, line): yield line, 1\nmapper = lambda *record: ask(*record)"
    jobs.run(code).failed("a decorator's wrapper must be `async def` too")


def test_calls_to_a_service_are_kept_however_soon_the_attempt_fails(jobs):
    jobs.write({"in": "a\nb\nrefused\n"})
    code = """
    async def mapper(_, line):
        pay(line, 0)
        assert line != "refused"
        yield line, 1
    """
    jobs.run(costly(jobs, code)).failed("AssertionError")
    assert calls(jobs) == {"a": 1, "b": 1, "refused": 4}
