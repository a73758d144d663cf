import pytest

from mapreduce.protocol.work import Cause
from tests.master.driven_master import DrivenMaster


def test_suspending_frees_every_worker_and_keeps_finished_output():
    driven = DrivenMaster(["a1"], 2, partitions=2)
    for kind in ("map", "map", "reduce"):
        driven.finish("a1", kind)
    driven.edit(suspend=True)
    assert (driven.status.phase, driven.master.demand().count) == ("Suspended", 0)
    driven.restart()
    driven.edit(suspend=False)
    driven.join("a2")
    status = driven.run_to_end()
    assert (status.phase, status.workers.lost) == ("Succeeded", 0)
    assert [driven.started.count(f"s0-reduce-0000{n}") for n in (0, 1)] == [1, 2]


def test_a_surplus_worker_stays_while_its_output_is_needed():
    driven = DrivenMaster(["a1", "b1"], 6, partitions=1, steps=[{}, {}])
    driven.finish("a1"), driven.finish("a1"), driven.finish("b1")
    driven.edit(workers={"count": 1})
    driven.finish("b1")
    assert driven.running("b1") == []
    driven.finish("a1"), driven.finish("a1")
    driven.wait(1)
    assert not driven.dismissed
    assert driven.run_to_end().phase == "Succeeded"
    assert driven.dismissed == {"b1"}
    first_step = [task for task in driven.started if task.startswith("s0-")]
    assert len(first_step) == len(set(first_step))


def test_the_deadline_survives_a_restart_and_starts_again_on_resuming():
    driven = DrivenMaster(["a1"], 1, activeDeadlineSeconds=10)
    driven.wait(8)
    driven.edit(suspend=True)
    driven.wait(20)
    driven.edit(suspend=False)
    driven.join("a2")
    driven.wait(8)
    driven.restart()
    assert driven.status.phase == "Running"
    driven.wait(2)
    assert [c.reason for c in driven.status.conditions if c.type == "Failed"] == [
        "DeadlineExceeded"
    ]


def test_a_retry_starts_from_the_last_finished_step():
    driven = DrivenMaster(["a1"], 1, steps=[{}, {}])
    driven.finish("a1", counters={"first": 1})
    driven.fail("a1", Cause.FATAL)
    assert driven.status.phase == "Failed"
    driven.edit(retry=1)
    driven.restart()
    driven.finish("a1", counters={"second": 1})
    assert (driven.status.phase, driven.status.counters) == ("Succeeded", {"first": 1, "second": 1})
    assert driven.started.count("s0-map-00000") == 1


@pytest.mark.parametrize("seconds_to_store", [0, 60])
def test_a_new_master_adopts_running_tasks_however_late_its_epoch_is_stored(seconds_to_store):
    driven = DrivenMaster(["a1", "b1"], 4, partitions=2)
    driven.finish("a1")
    driven.restart(seconds_to_store)
    assert driven.run_to_end().phase == "Succeeded"
    assert len(driven.started) == len(set(driven.started))
