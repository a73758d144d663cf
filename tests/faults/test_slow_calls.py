"""Calls that wait for a rate limit, and calls that never end, on real workers."""

import re
import signal
import time
from bisect import bisect_left

import pytest

from tests.support.soak import soak
from tests.support.waiting import wait_until

STAMPING = """
    import time

    failed = set()

    def plain(offset, line):
        with open({stamps!r}, "a") as stamps:
            print(time.monotonic(), file=stamps)
        if offset % 5 == 0 and offset not in failed:
            failed.add(offset)
            raise ValueError
        return [(offset, line)]

    async def waiting(offset, line):
        return plain(offset, line)
"""


@pytest.mark.parametrize(
    ("function", "processes"), [("waiting", 2), soak("plain", 2), ("plain", 0)]
)
def test_a_rate_limit_holds_for_all_workers_and_their_retries(jobs, function, processes):
    jobs.write({f"in/{name}": "abc\n" * 25 for name in "ab"})
    stamps = jobs.folder / "stamps"
    mapper = {"function": function, "rateLimit": "30/s", "retries": 1, "concurrency": 8}
    result = jobs.run(
        STAMPING.format(stamps=str(stamps)),
        processes=processes,
        inputs=[{"path": "in/a"}, {"path": "in/b"}],
        steps=[{"mapper": mapper}],
    )
    assert len(result.succeeded().lines) == 50
    times = sorted(map(float, stamps.read_text().split()))
    assert len(times) >= 55
    assert max(bisect_left(times, time + 1) - n for n, time in enumerate(times)) <= 33


@pytest.mark.soak
def test_workers_make_no_calls_without_their_master_and_do_not_make_up_for_it(jobs):
    jobs.write({"in": "abcd\n" * 100, "stamps": ""})
    stamps = jobs.folder / "stamps"
    mapper = {"function": "waiting", "rateLimit": "30/s", "retries": 1}
    running = jobs.start(STAMPING.format(stamps=str(stamps)), steps=[{"mapper": mapper}])
    wait_until(lambda: stamps.read_text().count("\n") > 40, "some calls")
    running.process.send_signal(signal.SIGSTOP)
    cut = time.monotonic()
    time.sleep(4)
    running.process.send_signal(signal.SIGCONT)
    assert len(running.wait().succeeded().lines) == 100
    times = sorted(map(float, stamps.read_text().split()))
    assert len(times) == 200
    assert not [each for each in times if cut + 2 < each < cut + 4]
    assert max(bisect_left(times, each + 1) - n for n, each in enumerate(times)) <= 33


def test_waiting_for_a_permit_is_no_stall(jobs):
    jobs.write({"in": "a\nb\n"})
    result = jobs.run(
        "def f(_, line): yield line, None",
        processes=1,
        steps=[{"mapper": {"function": "f", "rateLimit": "20/m"}}],
        faults={"taskTimeout": "2s", "maxAttempts": 1},
    )
    assert result.succeeded().lines == ["a", "b"]


HANGING = """
    import asyncio, ctypes, re, time

    def sleeps(_, line):
        if line == "bad":
            time.sleep(600)  # here

    class Matches:
        def __call__(self, _, line):
            if line == "bad":
                re.match("(a+)+$", "a" * 99 + "b")  # here

    def locks(_, line):
        if line == "bad":
            lock, library = ctypes.create_string_buffer(64), ctypes.CDLL(None)
            [library.pthread_mutex_lock(lock) for _ in "ab"]  # here

    async def forever():
        await asyncio.Event().wait()  # here

    async def awaits(_, line):
        if line == "bad":
            await forever()
        yield line, 1

    async def blocks_the_loop(_, line):
        await asyncio.sleep(600 if line == "fine" else 0)
        time.sleep(600)  # here
"""
SOAK = pytest.mark.soak


@pytest.mark.parametrize(
    "mapper",
    [
        {"function": "Matches"},
        {"function": "awaits"},
        pytest.param({"function": "locks"}, marks=SOAK),
        pytest.param({"function": "sleeps"}, marks=SOAK),
        pytest.param({"function": "sleeps", "concurrency": 4}, marks=SOAK),
        pytest.param({"function": "blocks_the_loop"}, marks=SOAK),
    ],
    ids=str,
)
def test_a_timeout_names_the_record_and_shows_where_the_code_stood(jobs, mapper):
    jobs.write({"in": "fine\nbad\nfine\n"})
    faults = {"taskTimeout": "1500ms", "maxAttempts": 1}
    result = jobs.run(HANGING, processes=1, steps=[{"mapper": mapper}], faults=faults)
    result.failed("no progress for 1500ms", "in the mapper, at in, offset 5: 'bad'")
    assert re.search(r'File "job.py", line \d+, in \S+\n.*# here', result.status.message)
    assert "worker_image" not in result.status.message
