"""`mapreduce run` is stopped while it replaces an output, with the old parts out of sight."""

import signal

import pytest

from tests.faults.cued_jobs import is_gone
from tests.faults.test_interruptions import HOLD_COMMIT
from tests.output.jobs import DiskFolder
from tests.support.waiting import wait_until

OLD = {"_SUCCESS": b"", "part-00000": b"old", "day=1/part-00001": b"old"}


def replacing(gated):
    job = gated.job(HOLD_COMMIT, {}) | {"output": {"ifExists": "replace"}}
    return gated.jobs.start(**job, processes=1)


def stop_in_the_commit(gated, how):
    output = DiskFolder(gated.folder / "out")
    output.write(OLD)
    gated.hold("commit")
    running = replacing(gated)
    gated.reached("commit")
    assert "day=1/part-00001" not in output.read()
    family = running.descendants()
    running.process.send_signal(how)
    running.process.wait()
    wait_until(lambda: all(map(is_gone, family)), "every process to end")
    gated.release()
    return output


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_the_commit_is_finished_before_the_command_exits(gated, how):
    output = stop_in_the_commit(gated, how)
    finished = output.read()
    assert finished["_SUCCESS"] and not any("/" in name for name in finished)
    gated.assert_clean(replacing(gated).wait())
    assert output.read() == finished
    assert set(gated.times_run().values()) == {1}


def test_after_a_kill_even_a_run_that_fails_in_planning_puts_the_old_parts_back(gated, jobs):
    output = stop_in_the_commit(gated, signal.SIGKILL)
    jobs.run("def mapper(", output={"ifExists": "replace"}).failed("SyntaxError")
    assert output.read() == OLD
