import pytest

from tests.master.driven_master import Bench


def vanish(bench, worker):
    del bench.tasks[worker]
    bench.observe(started=frozenset(bench.tasks))


@pytest.mark.parametrize("take_away", [Bench.evict, vanish])
@pytest.mark.parametrize("finished", [0, 1, 2])
def test_evictions_never_end_a_job(take_away, finished):
    bench = Bench(["a0"], 2, partitions=1, faults={"maxAttempts": 1})
    for number in range(30):
        for _ in range(finished):
            bench.finish(f"a{number}")
        take_away(bench, f"a{number}")
        bench.join(f"a{number + 1}")
    status = bench.run_to_end()
    assert (status.phase, status.workers.lost) == ("Succeeded", 30)


def test_workers_may_keep_dying_while_the_job_makes_progress():
    bench = Bench(["a0"], 2, partitions=30)
    for number in range(25):
        worker = f"a{number}"
        if number % 2:  # It dies in a map task that has succeeded before, and will again.
            bench.finish(worker), bench.finish(worker), bench.finish(worker, "reduce")
        bench.kill(worker)
        bench.join(f"a{number + 1}")
    assert bench.run_to_end().phase == "Succeeded"


def test_map_output_that_keeps_killing_its_worker_ends_the_job():
    """As when a scratch volume holds any two tasks' output, but not all."""
    bench = Bench(["a0"], 4, partitions=1)
    for number in range(15):
        if not bench.status.ended:
            bench.finish(f"a{number}"), bench.finish(f"a{number}")
            bench.kill(f"a{number}")
            bench.join(f"a{number + 1}")
    assert bench.status.phase == "Failed" and "lost 10 times" in bench.status.message


def test_a_task_that_was_often_evicted_still_gets_a_backup():
    bench = Bench(["a0"], 2)
    bench.wait(1)
    bench.finish("a0")
    for number in range(5):
        bench.evict(f"a{number}")
        bench.join(f"a{number + 1}")
    bench.edit(workers={"count": 2})
    bench.join("b1")
    bench.wait(10)
    assert bench.running("a5") == bench.running("b1") == [1]
