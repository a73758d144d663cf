import pytest

from tests.master.driven_master import DrivenMaster


def vanish(driven, worker):
    del driven.tasks[worker]
    driven.observe(started=frozenset(driven.tasks))


@pytest.mark.parametrize("take_away", [DrivenMaster.evict, vanish])
@pytest.mark.parametrize("finished", [0, 1, 2])
def test_evictions_never_end_a_job(take_away, finished):
    driven = DrivenMaster(["a0"], 2, partitions=1, faults={"maxAttempts": 1})
    for number in range(30):
        for _ in range(finished):
            driven.finish(f"a{number}")
        take_away(driven, f"a{number}")
        driven.join(f"a{number + 1}")
    status = driven.run_to_end()
    assert (status.phase, status.workers.lost) == ("Succeeded", 30)


def test_workers_may_keep_dying_while_the_job_makes_progress():
    driven = DrivenMaster(["a0"], 2, partitions=30)
    for number in range(25):
        worker = f"a{number}"
        if number % 2:  # It dies in a map task that has succeeded before, and will again.
            driven.finish(worker), driven.finish(worker), driven.finish(worker, "reduce")
        driven.kill(worker)
        driven.join(f"a{number + 1}")
    assert driven.run_to_end().phase == "Succeeded"


def test_map_output_that_keeps_killing_its_worker_ends_the_job():
    """As when a scratch volume holds any two tasks' output, but not all."""
    driven = DrivenMaster(["a0"], 4, partitions=1)
    for number in range(15):
        if not driven.status.ended:
            driven.finish(f"a{number}"), driven.finish(f"a{number}")
            driven.kill(f"a{number}")
            driven.join(f"a{number + 1}")
    assert driven.status.phase == "Failed" and "lost 10 times" in driven.status.message


def test_a_task_that_was_often_evicted_still_gets_a_backup():
    driven = DrivenMaster(["a0"], 2)
    driven.wait(1)
    driven.finish("a0")
    for number in range(5):
        driven.evict(f"a{number}")
        driven.join(f"a{number + 1}")
    driven.edit(workers={"count": 2})
    driven.join("b1")
    driven.wait(10)
    assert driven.running("a5") == driven.running("b1") == [1]
