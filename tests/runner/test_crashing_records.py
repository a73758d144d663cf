"""Records that kill their process are found and skipped, and no other is harmed or paid for."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.slices.costly import calls, costly, numbers, repeated
from tests.support.waiting import wait_until

SKIPS = {"maxSkippedRecords": 100, "taskTimeout": "30s", "maxAttempts": 1}
DEATHS = {"os.kill(os.getpid(), 11)": "signal 11", "os._exit(0)": "exited with status 0"}
BAD = [0, 7, 8, 19]
GOOD = [number for number in range(20) if number not in BAD]


def run(jobs, code, step, faults=SKIPS):
    return jobs.run(costly(jobs, code), steps=[step], faults=faults, processes=1)


def skipped(result):
    files = sorted((result.output / "_skipped").iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.parametrize("kind", ["map-only", "shuffled", "batches", "reducer"])
def test_a_record_that_crashes_leaves_nothing_but_its_entry(jobs, death, kind):
    jobs.write({"in/a": "".join(f"{number:02d}\n" for number in range(20))})
    code = f"""
    def mapper(_, line):
        task.count("seen")
        yield int(line), None
        if int(line) in {BAD}:
            task.count("bad")
            {death}
    def batches(batch):
        for line in batch["value"].to_pylist():
            yield from mapper(None, line)
    def by_number(_, line):
        yield int(line), line
    def reducer(key, lines):
        yield from mapper(key, next(lines))
    """
    step = {
        "map-only": {"mapper": {"function": "mapper"}},
        "shuffled": {"mapper": {"function": "mapper"}, "reducer": {"builtin": "identity"}},
        "batches": {"mapper": {"function": "batches", "batchSize": 12}},
        "reducer": {"mapper": {"function": "by_number"}, "reducer": {"function": "reducer"}},
    }[kind]
    result = run(jobs, code, step).succeeded()
    assert sorted(map(int, result.lines)) == GOOD
    assert result.status.counters == {"seen": len(GOOD)}
    assert all(DEATHS[death] in entry["error"] for entry in skipped(result))
    found = {entry.get("key") or entry["position"] for entry in skipped(result)}
    assert found == {str(n) if kind == "reducer" else f"offset {3 * n}" for n in BAD}


def test_many_crashes_cost_one_more_pass(jobs):
    jobs.write({"in/a": "x\na\n" * 10})
    code = """
    def mapper(offset, line):
        pay(line, 0)
        if line == "x":
            os.abort()
    """
    run(jobs, code, {"mapper": {"function": "mapper"}}).succeeded()
    assert calls(jobs)["x"] == 21 and calls(jobs)["a"] <= 20


def test_the_real_run_finds_no_trace_of_the_search(jobs):
    jobs.write({"in/a": "a\nx\nb\n"})
    code = """
    seen = []
    def mapper(offset, line):
        if line == "x":
            os.abort()
        seen.append(line)
        yield line, len(seen)
    """
    result = run(jobs, code, {"mapper": {"function": "mapper", "stateless": False}})
    assert result.succeeded().lines == ["a\t1", "b\t2"]


def test_a_class_has_its_state_throughout_the_search(jobs):
    jobs.write({"in/a": "header\na\nx\nb\n"})
    code = """
    class Rows:
        header = None

        def __call__(self, offset, line):
            if offset == 0:
                self.header = line
            elif line == "x" or self.header is None:
                os.abort()
            else:
                yield self.header, line
    """
    result = run(jobs, code, {"mapper": {"function": "Rows"}})
    assert result.succeeded().lines == ["header\ta", "header\tb"]


@pytest.mark.parametrize("options", [{}, {"batchSize": 4}, {"reader": "reader"}])
def test_the_calls_of_a_search_outlast_its_run(jobs, options):
    jobs.write({"in/a": numbers(24)})
    code = """
    def reader(file):
        return enumerate(file.read().decode().split())
    def mapper(*record):
        lines = record[1:] or record[0]["value"].to_pylist()
        if {"0", "9", "17"} & set(lines):
            os.abort()
        for line in lines:
            pay(line)
            yield line, 1
    def reducer(key, values):
        if not exists("mended"):
            task.count("")
        yield key, 1
    """
    inputs = [{"path": "in", **{k: v for k, v in options.items() if k == "reader"}}]
    mapper = {"function": "mapper", **{k: v for k, v in options.items() if k != "reader"}}
    spec = {"steps": [{"mapper": mapper, "reducer": {"function": "reducer"}}], "faults": SKIPS}
    jobs.run(costly(jobs, code), inputs=inputs, processes=1, **spec).failed("counter's name")
    (jobs.folder / "mended").touch()
    result = jobs.run(costly(jobs, code), inputs=inputs, processes=1, **spec).succeeded()
    assert len(result.lines) == 21
    # A batch with a skipped row is tried again by another run.
    assert repeated(jobs) <= set(
        ["1", "2", "3", "8", "10", "11", "16", "18", "19"] if "batchSize" in options else ()
    )


def test_a_record_that_crashes_only_once_in_the_search_is_kept(jobs):
    jobs.write({"in/a": "a\nb\nc\n"})
    code = """
    def mapper(offset, line):
        if line == "b" and (first_time("attempt") or first_time("search")):
            os.abort()
        yield None, line
    """
    assert run(jobs, code, {"mapper": {"function": "mapper"}}).succeeded().lines == ["a", "b", "c"]


@pytest.mark.parametrize("options", [{}, {"concurrency": 4}])
def test_the_search_ends_at_the_limit(jobs, options):
    jobs.write({"in/a": numbers(1000)})
    step = {"mapper": {"function": "mapper", **options}}
    result = run(jobs, "def mapper(k, v): os.abort()", step, {"maxSkippedRecords": 2})
    result.failed("faults.maxSkippedRecords (2)", "signal 6", "in/a, offset 4")


def test_the_search_ends_at_the_limit_when_records_raise(jobs):
    jobs.write({"in/a": numbers(1000)})
    code = """
    def mapper(key, line):
        pay(line, 0)
        if line == "0":
            os.abort()
        raise OSError("the service is down")
    """
    result = run(jobs, code, {"mapper": {"function": "mapper"}}, {"maxSkippedRecords": 2})
    result.failed("faults.maxSkippedRecords (2)", "the service is down")
    assert set(calls(jobs)) == {"0", "1", "2"}


@pytest.mark.parametrize("fault", ["os.abort()", "raise OSError"])
@pytest.mark.parametrize("options", [{}, {"concurrency": 2}])
def test_a_batch_that_fails_once_stays_whole(jobs, fault, options):
    jobs.write({"in/a": numbers(48)})
    code = f"""
    def mapper(batch):
        first = batch["value"][0].as_py()
        if first in ("0", "32") and first_time(first):
            {fault}
        yield first, len(batch)
    """
    result = run(jobs, code, {"mapper": {"function": "mapper", "batchSize": 16, **options}})
    assert result.succeeded().lines == ["0\t16", "16\t16", "32\t16"]


@pytest.mark.parametrize("fault", ["os.abort()", "raise OSError"])
def test_a_half_that_fails_once_stays_whole(jobs, fault):
    jobs.write({"in/a": numbers(4)})
    code = f"""
    def mapper(batch):
        first = batch["value"][0].as_py()
        if first == "0" or (first == "2" and first_time(first)):
            {fault}
        yield first, len(batch)
    """
    result = run(jobs, code, {"mapper": {"function": "mapper", "batchSize": 4}})
    assert result.succeeded().lines == ["1\t1", "2\t2"]


@pytest.mark.parametrize("stateless", [True, False])
def test_few_of_the_calls_beside_a_crash_are_made_alone(jobs, stateless):
    jobs.write({"in/a": numbers(160)})
    code = """
    import asyncio

    flying = set()

    async def mapper(key, line):
        flying.add(line)
        await asyncio.sleep(0.05)
        if len(flying) == 1 and line != "159":
            pay(f"alone {line}", 0)
        if line == "150":
            os.abort()
        await asyncio.sleep(0.05)
        flying.remove(line)
        yield line, 1
    """
    mapper = {"function": "mapper", "concurrency": 160, "stateless": stateless}
    result = run(jobs, code, {"mapper": mapper}).succeeded()
    assert result.lines == [f"{n}\t1" for n in range(160) if n != 150]
    assert calls(jobs)["alone 150"] == 2 and len(calls(jobs, "alone")) <= 40
    assert result.status.steps[0].time.function >= 0.5


def test_a_search_shows_how_far_it_has_come(jobs):
    jobs.write({"in/a": numbers(100)})
    code = """
    def mapper(key, line):
        if line == "50":
            os.abort()
        pay(line, 0.002)
        while line == "80" and not exists("seen"):
            time.sleep(0.01)
    """
    steps = [{"mapper": {"function": "mapper"}}]
    running = jobs.start(costly(jobs, code), steps=steps, faults=SKIPS, processes=1)
    wait_until(lambda: any(75 < (s.map.percent or 0) < 85 for s in running.status.steps), "80%")
    (jobs.folder / "seen").touch()
    running.wait().succeeded()


def test_a_crash_outside_a_call_fails_the_task(jobs):
    jobs.write({"in/a": numbers(3)})
    code = """
    def reader(file):
        yield None, 1
        os.abort()
    def mapper(key, value):
        yield key, value
    """
    inputs = [{"path": "in", "reader": "reader"}]
    jobs.run(costly(jobs, code), inputs=inputs, faults=SKIPS, processes=1).failed("SIGABRT")


@pytest.mark.parametrize("options", [{}, {"concurrency": 2}, {"rateLimit": "200/s"}])
def test_a_class_keeps_its_threads_and_no_other_record_is_paid_for_twice(jobs, options):
    jobs.write({"in/a": numbers(40)})
    code = """
    from concurrent.futures import ThreadPoolExecutor

    class Model:
        def __init__(self):
            self.pool = ThreadPoolExecutor(1)
            self.pool.submit(pay, "made", 0).result()

        def __call__(self, key, line):
            if line in ("0", "20"):
                os._exit(3)
            self.pool.submit(pay, f"record {line}", 0.01).result()
            yield line, 1
    """
    result = run(jobs, code, {"mapper": {"function": "Model", "stateless": True, **options}})
    assert result.succeeded().lines == [f"{n}\t1" for n in range(40) if n not in (0, 20)]
    # Only a call that is in flight beside a crash is lost.
    assert len(repeated(jobs, "record")) <= (4 if "concurrency" in options else 0)
    assert calls(jobs)["made"] <= 9


def test_a_slow_search_is_shared_out(jobs):
    jobs.write({"in/a": numbers(120)})
    code = """
    def mapper(key, line):
        if line in ("0", "70"):
            os.abort()
        pay(f"{line} {os.getppid()}")
        yield line, 1
    """
    steps = [{"mapper": {"function": "mapper"}}]
    result = jobs.run(costly(jobs, code), steps=steps, faults=SKIPS, processes=3).succeeded()
    assert result.lines == [f"{n}\t1" for n in range(120) if n not in (0, 70)]
    assert len({record.split()[1] for record in calls(jobs)}) > 1


def test_halves_that_succeed_are_paid_for_once(jobs):
    jobs.write({"in/a": numbers(16)})
    code = """
    def mapper(batch):
        if "15" in (lines := batch["value"].to_pylist()):
            os.abort()
        for line in lines:
            pay(line, 0.005)
            yield line, 1
    """
    result = run(jobs, code, {"mapper": {"function": "mapper", "batchSize": 16}})
    assert len(result.succeeded().lines) == 15 and not repeated(jobs)


class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n" + self.path[-2:].encode())


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("sorts", [False, True])
def test_the_search_can_use_a_client_that_the_module_holds(jobs, service, sorts):
    jobs.write({"in/a": numbers(60)})
    code = f"""
    import aiohttp, functools

    session = functools.cache(lambda: aiohttp.ClientSession({service!r}))

    class Ask:
        def __init__(self):
            self.session = session()

        async def __call__(self, key, line):
            async with self.session.get("/" + line.zfill(2)) as reply:
                if (answer := int(await reply.text())) == 3:
                    os._exit(3)
            pay(line, 0.005)
            yield answer, 1
    """
    step = {"mapper": {"function": "Ask", "stateless": True, "concurrency": 2}}
    if sorts:
        step |= {
            "reducer": {"builtin": "sum"},
            "partitioner": {"builtin": "range"},
            "partitions": 2,
        }
    result = run(jobs, code, step).succeeded()
    assert result.lines == [f"{n}\t1" for n in range(60) if n != 3]
    assert len(repeated(jobs)) < 10
