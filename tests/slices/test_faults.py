"""What real processes repeat of a divided task when something befalls them."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.slices.costly import calls, costly, numbers, processes, repeated
from tests.support.jobs import MAPREDUCE
from tests.support.waiting import wait_until

pytestmark = pytest.mark.soak

RECORDS = 2000
MAP = [{"mapper": {"function": "mapper"}}]


def start_until_kept(jobs):
    """Returns the run, the process of its task's attempt, and records that are kept."""
    jobs.write({"in/a": numbers(RECORDS), "quick/a": "-" * 4 * RECORDS})
    code = """
    def mapper(key, line):
        if line.startswith("-"):
            return
        if line == "0":
            first_time(f"owner {os.getpid()}")
        pay(line, 0 if exists("hurry") else 0.1)
        yield line, 1
    """
    # A backup is judged by a finished task of about its size.
    inputs = [{"path": "in"}, {"path": "quick"}]
    running = jobs.start(costly(jobs, code), steps=MAP, inputs=inputs)
    wait_until(lambda: len(calls(jobs)) > 40, "some calls")
    early = set(calls(jobs))
    wait_until(lambda: any(jobs.folder.glob("out/_temporary/slices/*/[0-9]*")), "a slice")
    (owner,) = jobs.folder.glob("owner *")
    return running, psutil.Process(int(owner.name.split()[1])), early


def assert_ends_well(jobs, running, early):
    (jobs.folder / "hurry").touch()
    result = running.wait().succeeded()
    assert result.lines == [f"{n}\t1" for n in range(RECORDS)]
    assert not repeated(jobs) & early and not (result.output / "_temporary").exists()
    return result


def test_the_worker_of_a_divided_task_is_lost(jobs):
    running, owner, early = start_until_kept(jobs)
    os.kill(owner.parent().ppid(), signal.SIGKILL)
    assert_ends_well(jobs, running, early)


def test_the_backup_of_a_stalled_task_replays_its_slices(jobs):
    running, owner, early = start_until_kept(jobs)
    owner.suspend()
    assert assert_ends_well(jobs, running, early).status.steps[0].map.backups


def test_a_retry_with_a_mended_reducer_maps_nothing_again(jobs):
    jobs.write({"in/a": numbers(60)})
    code = """
    def mapper(key, line):
        pay(line, 0.05)
        yield int(line), 1

    def reducer(key, values):
        yield key, sum(values) // (59 - key > 0)
    """
    steps = [MAP[0] | {"reducer": {"function": "reducer"}}]
    jobs.start(costly(jobs, code), steps=steps).wait().failed("ZeroDivisionError")
    manifest = jobs.folder / "job-0.yaml"
    manifest.write_text(manifest.read_text().replace("59", "60"))
    subprocess.run([*MAPREDUCE, "retry", "--local", manifest], check=True)
    assert (jobs.folder / "out/part-00000").read_text() == numbers(60).replace("\n", "\t1\n")
    assert not repeated(jobs)


def test_helpers_share_the_rate_limit(jobs):
    jobs.write({"in/a": numbers(120)})
    code = """
    def mapper(key, line):
        began = time.time()
        pay(line, 0.1)
        yield line, began
    """
    steps = [{"mapper": {"function": "mapper", "rateLimit": "20/s"}}]
    result = jobs.run(costly(jobs, code), steps=steps, processes=4).succeeded()
    starts = sorted(float(line.split("\t")[1]) for line in result.lines)
    assert len(starts) == 120 and len(processes(jobs)) > 2 and not repeated(jobs)
    assert all(later - start >= 1 for start, later in zip(starts, starts[22:], strict=False))
