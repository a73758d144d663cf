"""Jobs too large for every run. With `-s`, they print what they measured."""

import shutil
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.oversized import LIMIT, HugeKey, LargeSort

pytestmark = [pytest.mark.soak, pytest.mark.timeout(1800)]


def peak_memory(running):
    """Of all the worker's processes together, with shared pages counted once."""
    peak = 0
    while running.process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in running.descendants()))
        time.sleep(0.05)
    return peak


@pytest.mark.parametrize("kind", [HugeKey, LargeSort])
def test_a_worker_stays_within_the_limit(jobs, kind):
    job = kind(jobs)
    running = jobs.start(processes=1, inputs=[{"path": "in", **job.source}], **job.spec)
    peak = peak_memory(running)
    print(f"{kind.__name__}: peak of {peak >> 20} MiB")
    job.check(running.wait())
    assert 0 < peak < LIMIT
    shutil.rmtree(jobs.folder)


def test_a_hundred_thousand_small_files_share_a_few_tasks(jobs):
    jobs.write({f"in/{n % 100}/{n}.txt": f"file {n % 10}\n" for n in range(100_000)})
    code = "def mapper(_, line): yield line, 1"
    steps = [{"mapper": {"function": "mapper"}, "reducer": {"builtin": "sum"}}]
    result = jobs.start(code, steps=steps).wait().succeeded()
    assert sorted(result.lines) == [f"file {n}\t10000" for n in range(10)]
    assert result.status.steps[0].map.total < 32
