"""A job that states no count. The seconds are those of the master's clock, which tests move."""

import pytest

from mapreduce_operator.master.platform_messages import Obstacle
from mapreduce_operator.master.rate_limits import RateLimits
from tests.master.driven_master import DrivenMaster
from tests.master.growing_job import GrowingJob

TEN = {"count": 10}


@pytest.mark.parametrize(("seconds", "divided"), [([600], True), ([10] * 60, False)])
def test_much_work_takes_little_longer_than_on_ten_workers(seconds, divided):
    grown = GrowingJob(seconds, divided=divided)
    assert grown.run() <= 1.15 * GrowingJob(seconds, divided=divided, workers=TEN).run()
    assert grown.pods_made == 10


@pytest.mark.parametrize(
    ("seconds", "divided"), [([0.5] * 16, False), ([5], True), ([60], False), ([60, 1, 1], False)]
)
def test_a_job_that_more_workers_would_not_help_gets_none(seconds, divided):
    job = GrowingJob(seconds, divided=divided)
    job.run()
    assert job.pods_made == 2


def test_workers_go_while_one_long_task_ends_the_job():
    seconds = [90] + [8] * 18
    grown, fixed = GrowingJob(seconds), GrowingJob(seconds, workers=TEN)
    grown.run(), fixed.run()
    assert (grown.pods_made, len(grown.tasks), len(fixed.tasks)) == (10, 2, 10)
    assert grown.pod_seconds <= fixed.pod_seconds / 2
    assert (len(grown.started), grown.status.failures) == (len(fixed.started), [])


def test_workers_go_between_steps_unless_the_next_begins_at_once():
    job = GrowingJob([200], divided=True, steps=[{}, {}, {}])
    job.run(until=lambda: job.master.job.progress.step == 1)
    assert (job.pods_made, job.dismissed) == (10, set())
    job.slow_kinds.add("commit")
    job.run(until=lambda: len(job.tasks) == 2)
    assert job.status.message == "committing step-2"


@pytest.mark.parametrize(
    ("workers", "step", "pods"),
    [
        ({"max": 4}, None, 4),
        ({"max": 1}, None, 1),
        ({"max": 20}, None, 20),
        ({"count": 3, "max": 8}, None, 3),
        ({"count": 3}, {"max": 5}, 5),
        ({"max": 8}, {"count": 3}, 3),
    ],
)
def test_the_limits_of_the_job_and_of_a_step(workers, step, pods):
    job = GrowingJob([300], divided=True, workers=workers, steps=[{"workers": step}])
    job.run()
    assert job.pods_made == pods


def test_scaling_fixes_the_number_and_a_new_master_keeps_what_it_finds():
    job = GrowingJob([600], divided=True)
    job.run(until=lambda: len(job.tasks) == 10)
    job.restart()
    job.run(until=lambda: job.now > 1030)
    assert (job.pods_made, len(job.tasks)) == (10, 10)
    job.edit(workers={"count": 6})
    job.run()
    assert (job.pods_made, len(job.tasks)) == (10, 6)


def test_a_job_does_not_grow_past_its_rate_limit_or_a_claim_for_one_pod(monkeypatch):
    alone = GrowingJob([60], divided=True)
    alone.observe(one_worker_only=True)
    alone.run()
    monkeypatch.setattr(RateLimits, "any_is_reached", lambda *_: True)
    limited = GrowingJob([100], divided=True)
    limited.run()
    assert (alone.pods_made, limited.pods_made) == (1, 2)


def test_pods_without_room_do_not_pile_up():
    job = GrowingJob([300], divided=True, room=3, workers={"max": 100})
    job.run(until=lambda: job.now > 1060)
    assert (len(job.tasks), len(job.pending), job.pods_made) == (3, 3, 10)


@pytest.mark.parametrize("reason", ["Unschedulable", "QuotaExceeded"])
def test_pods_without_room_make_a_job_stuck_only_when_it_has_no_worker(reason):
    driven = DrivenMaster(["a"], 2)
    driven.observe(obstacles=(Obstacle(reason, "no room"),))
    assert (driven.status.message, driven.status.conditions) == ("mapping step-1; no room", [])
    driven.evict("a")
    assert [(each.type, each.reason) for each in driven.status.conditions] == [("Stuck", reason)]
