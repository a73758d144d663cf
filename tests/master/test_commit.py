"""Once the commit is ordered, only a worker can say how the job ends."""

import pytest

from mapreduce.protocol.control import Hello, Report, Running
from mapreduce.protocol.work import Cause
from mapreduce_operator.master.platform_messages import Obstacle
from tests.master.driven_master import DrivenMaster


@pytest.fixture
def driven():
    driven = DrivenMaster(["a1"], 1, activeDeadlineSeconds=10)
    driven.slow_kinds = {"commit", "cleanup"}
    driven.finish("a1", counters={"rows": 1})
    assert driven.running("a1", "commit")
    return driven


def test_a_master_that_restarts_past_the_deadline_finishes_the_commit(driven):
    driven.wait(20)
    driven.restart()
    driven.finish("a1", "commit")
    assert driven.status.phase == "Succeeded"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("suspend", [False, True])
def test_a_commit_that_loses_its_worker_gets_another(driven, suspend, restart):
    driven.edit(suspend=suspend)
    driven.evict("a1")
    if restart:
        driven.restart()
    driven.wait(60)
    assert (driven.status.phase, driven.master.demand().count) == ("Running", 1)
    driven.join("a2")
    driven.finish("a2", "commit")
    assert driven.status.phase == "Succeeded"


@pytest.mark.parametrize(
    ("committed", "phase", "message"),
    [(True, "Succeeded", "wrote out"), (False, "Failed", "it broke")],
)
def test_after_a_failed_commit_the_clean_up_decides(driven, committed, phase, message):
    driven.fail("a1", Cause.FATAL, "commit")
    driven.evict("a1")
    driven.restart()
    driven.wait(60)
    assert driven.status.phase == "Running"
    driven.join("a2")
    driven.finish("a2", "cleanup", committed=committed)
    status = driven.status
    assert (status.phase, status.message, status.counters) == (phase, message, {"rows": 1})


def test_a_job_that_cannot_look_at_its_output_says_so(driven):
    driven.fail("a1", Cause.FATAL, "commit")
    driven.fail("a1", Cause.FATAL, "cleanup")
    assert driven.status.phase == "Failed" and "may have taken effect" in driven.status.message


def test_a_job_that_is_refused_workers_does_not_wait_for_one(driven):
    driven.observe(refusal=Obstacle("Forbidden", "no pods"))
    driven.wait(1)
    assert driven.status.phase == "Running"
    driven.evict("a1")
    driven.wait(1)
    assert driven.status.phase == "Failed" and "may have taken effect" in driven.status.message


def test_only_workers_that_reach_the_output_help_the_commit(driven):
    master, (attempt,) = driven.master, driven.tasks["a1"]
    for worker, writes_output in (("a2", True), ("b1", False)):
        master.join(Hello(worker, worker[0], worker, 1, writes_output), driven.now)
        master.report(worker, Report([], []), driven.now)
    master.report("a1", Report([Running(attempt, False, 1, 0, helpers=5)], []), driven.now)
    assert [worker for worker, directive in master.take_directives().items() if directive.help] == [
        "a2"
    ]
