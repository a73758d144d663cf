import pytest

from mapreduce.protocol.work import Cause, Counts
from tests.master.driven_master import DrivenMaster


def test_a_silent_worker_is_dead_after_the_timeout_and_its_maps_run_again():
    driven = DrivenMaster(["a1", "b1"], 4, partitions=1, faults={"workerTimeout": "5s"})
    driven.finish("a1")
    driven.wait(5, silent={"a1"})
    assert not driven.dismissed
    driven.wait(0.25, silent={"a1"})
    assert driven.master.demand().dismissed == {"a1"}
    assert driven.run_to_end().phase == "Succeeded"
    assert driven.started.count("s0-map-00000") == 2


def test_a_dismissed_worker_that_wakes_up_is_not_taken_back():
    driven = DrivenMaster(["a1", "b1"], 4)
    driven.wait(11, silent={"a1"})
    driven.join("a1")
    assert (list(driven.tasks), driven.status.workers.ready) == (["b1"], 1)


def test_attempts_that_failed_are_remembered_by_a_new_master():
    driven = DrivenMaster(["a1"], 1, faults={"maxAttempts": 2})
    driven.fail("a1", Cause.EXCEPTION)
    driven.restart()
    driven.fail("a1", Cause.EXCEPTION)
    assert driven.status.message == "s0-map-00000 failed 2 times. it broke"


def test_lost_workers_use_no_attempts_until_the_tenth():
    driven = DrivenMaster(["a0"], 1, faults={"maxAttempts": 1})
    for number in range(9):
        driven.kill(f"a{number}")
        driven.join(f"a{number + 1}")
    assert driven.status.message == "mapping step-1"
    driven.kill("a9")
    assert "lost 10 times. Last: worker a9 on a ran out of memory" in driven.status.message


def test_a_map_that_runs_again_with_other_output_reopens_finished_reduces():
    driven = DrivenMaster(["a1"], 1, partitions=2)
    driven.finish("a1", digest=1)
    driven.finish("a1", "reduce", digest=1, counters={"keys": 5})
    driven.kill("a1")
    driven.join("b1")
    driven.finish("b1", digest=2)
    for _ in range(2):
        driven.finish("b1", "reduce", digest=2, counters={"keys": 1})
    assert (driven.status.phase, driven.status.counters) == ("Succeeded", {"keys": 2})
    assert driven.started.count("s0-reduce-00000") == 2
    assert "MapOutputChanged" in [announcement.reason for announcement in driven.announcements]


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
    driven = DrivenMaster(["a1"], 1, steps=[{}, {}], faults={"maxSkippedRecords": 3})
    driven.finish("a1", **first)
    assert driven.status.phase == "Running"
    driven.finish("a1", **second)
    assert (driven.status.phase, driven.status.message) == ("Failed", message)


@pytest.mark.parametrize(("skipped", "phase"), [(0, "Succeeded"), (1, "Failed")])
def test_a_new_master_knows_whether_all_of_an_input_was_skipped(skipped, phase):
    driven = DrivenMaster(["a1"], 3, faults={"maxSkippedRecords": 9})
    driven.finish("a1", input=0, counts=Counts(input_records=1))
    driven.finish("a1", input=1, counts=Counts(input_records=1, skipped_records=skipped))
    driven.restart()
    driven.finish("a1", input=1, counts=Counts(input_records=1, skipped_records=1))
    assert driven.status.phase == phase
