import pytest

from mapreduce.protocol.work import Cause, Counts
from tests.master.driven_master import Bench


def test_a_silent_worker_is_dead_after_the_timeout_and_its_maps_run_again():
    bench = Bench(["a1", "b1"], 4, partitions=1, faults={"workerTimeout": "5s"})
    bench.finish("a1")
    bench.wait(5, silent={"a1"})
    assert not bench.dismissed
    bench.wait(0.25, silent={"a1"})
    assert bench.master.demand().dismissed == {"a1"}
    assert bench.run_to_end().phase == "Succeeded"
    assert bench.started.count("s0-map-00000") == 2


def test_a_dismissed_worker_that_wakes_up_is_not_taken_back():
    bench = Bench(["a1", "b1"], 4)
    bench.wait(11, silent={"a1"})
    bench.join("a1")
    assert (list(bench.tasks), bench.status.workers.ready) == (["b1"], 1)


def test_attempts_that_failed_are_remembered_by_a_new_master():
    bench = Bench(["a1"], 1, faults={"maxAttempts": 2})
    bench.fail("a1", Cause.EXCEPTION)
    bench.restart()
    bench.fail("a1", Cause.EXCEPTION)
    assert bench.status.message == "s0-map-00000 failed 2 times. it broke"


def test_lost_workers_use_no_attempts_until_the_tenth():
    bench = Bench(["a0"], 1, faults={"maxAttempts": 1})
    for number in range(9):
        bench.kill(f"a{number}")
        bench.join(f"a{number + 1}")
    assert bench.status.message == "mapping step-1"
    bench.kill("a9")
    assert "lost 10 times. Last: worker a9 on a ran out of memory" in bench.status.message


def test_a_map_that_runs_again_with_other_output_reopens_finished_reduces():
    bench = Bench(["a1"], 1, partitions=2)
    bench.finish("a1", digest=1)
    bench.finish("a1", "reduce", digest=1, counters={"keys": 5})
    bench.kill("a1")
    bench.join("b1")
    bench.finish("b1", digest=2)
    for _ in range(2):
        bench.finish("b1", "reduce", digest=2, counters={"keys": 1})
    assert (bench.status.phase, bench.status.counters) == ("Succeeded", {"keys": 2})
    assert bench.started.count("s0-reduce-00000") == 2
    assert "MapOutputChanged" in [notice.reason for notice in bench.notices]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (
            {"counters": {str(n): 1 for n in range(200)}},
            {"counters": {"0": 1, "one more": 1}},
            "the job has more than 200 counters",
        ),
        ({"counters": {"n": 2**60}}, {"counters": {"n": 2**60}}, "the counter 'n' passed 2 ** 61"),
        (
            {"counts": Counts(input_records=9, skipped_records=3)},
            {"counts": Counts(skipped_records=1), "last_skipped": "KeyError"},
            "4 records failed, and faults.maxSkippedRecords is 3. One: KeyError",
        ),
    ],
)
def test_limits_hold_across_tasks_and_steps(first, second, message):
    bench = Bench(["a1"], 1, steps=[{}, {}], faults={"maxSkippedRecords": 3})
    bench.finish("a1", **first)
    assert bench.status.phase == "Running"
    bench.finish("a1", **second)
    assert (bench.status.phase, bench.status.message) == ("Failed", message)
