"""Once the commit is ordered, only a worker can say how the job ends."""

import pytest

from mapreduce.protocol.work import Cause
from mapreduce_operator.master.platform_messages import Obstacle
from tests.master.driven_master import Bench


@pytest.fixture
def bench():
    bench = Bench(["a1"], 1, activeDeadlineSeconds=10)
    bench.slow_chores = {"commit", "cleanup"}
    bench.finish("a1", counters={"rows": 1})
    assert bench.running("a1", "commit")
    return bench


def test_a_master_that_restarts_past_the_deadline_finishes_the_commit(bench):
    bench.wait(20)
    bench.restart()
    bench.finish("a1", "commit")
    assert bench.status.phase == "Succeeded"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("suspend", [False, True])
def test_a_commit_that_loses_its_worker_gets_another(bench, suspend, restart):
    bench.edit(suspend=suspend)
    bench.evict("a1")
    if restart:
        bench.restart()
    bench.wait(60)
    assert (bench.status.phase, bench.master.demand().count) == ("Running", 1)
    bench.join("a2")
    bench.finish("a2", "commit")
    assert bench.status.phase == "Succeeded"


@pytest.mark.parametrize(
    ("committed", "phase", "message"),
    [(True, "Succeeded", "wrote out"), (False, "Failed", "it broke")],
)
def test_after_a_failed_commit_the_clean_up_decides(bench, committed, phase, message):
    bench.fail("a1", Cause.FATAL, "commit")
    bench.evict("a1")
    bench.restart()
    bench.wait(60)
    assert bench.status.phase == "Running"
    bench.join("a2")
    bench.finish("a2", "cleanup", committed=committed)
    status = bench.status
    assert (status.phase, status.message, status.counters) == (phase, message, {"rows": 1})


def test_a_job_that_cannot_look_at_its_output_says_so(bench):
    bench.fail("a1", Cause.FATAL, "commit")
    bench.fail("a1", Cause.FATAL, "cleanup")
    assert bench.status.phase == "Failed" and "may have taken effect" in bench.status.message


def test_a_job_that_is_refused_workers_does_not_wait_for_one(bench):
    bench.observe(refusal=Obstacle("Forbidden", "no pods"))
    bench.wait(1)
    assert bench.status.phase == "Running"
    bench.evict("a1")
    bench.wait(1)
    assert bench.status.phase == "Failed" and "may have taken effect" in bench.status.message
