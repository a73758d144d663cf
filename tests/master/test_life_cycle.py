import pytest

from mapreduce.protocol.work import Cause
from tests.master.driven_master import Bench


def test_suspending_frees_every_worker_and_keeps_finished_output():
    bench = Bench(["a1"], 2, partitions=2)
    for kind in ("map", "map", "reduce"):
        bench.finish("a1", kind)
    bench.edit(suspend=True)
    assert (bench.status.phase, bench.master.demand().count) == ("Suspended", 0)
    bench.restart()
    bench.edit(suspend=False)
    bench.join("a2")
    status = bench.run_to_end()
    assert (status.phase, status.workers.lost) == ("Succeeded", 0)
    assert [bench.started.count(f"s0-reduce-0000{n}") for n in (0, 1)] == [1, 2]


def test_a_surplus_worker_stays_while_its_output_is_needed():
    bench = Bench(["a1", "b1"], 6, partitions=1, steps=[{}, {}])
    bench.finish("a1"), bench.finish("a1"), bench.finish("b1")
    bench.edit(workers={"count": 1})
    bench.finish("b1")
    assert bench.running("b1") == []
    bench.finish("a1"), bench.finish("a1")
    bench.wait(1)
    assert not bench.dismissed
    assert bench.run_to_end().phase == "Succeeded"
    assert bench.dismissed == {"b1"}
    first_step = [task for task in bench.started if task.startswith("s0-")]
    assert len(first_step) == len(set(first_step))


def test_the_deadline_survives_a_restart_and_starts_again_on_resuming():
    bench = Bench(["a1"], 1, activeDeadlineSeconds=10)
    bench.wait(8)
    bench.edit(suspend=True)
    bench.wait(20)
    bench.edit(suspend=False)
    bench.join("a2")
    bench.wait(8)
    bench.restart()
    assert bench.status.phase == "Running"
    bench.wait(2)
    assert [c.reason for c in bench.status.conditions if c.type == "Failed"] == ["DeadlineExceeded"]


def test_a_retry_starts_from_the_last_finished_step():
    bench = Bench(["a1"], 1, steps=[{}, {}])
    bench.finish("a1", counters={"first": 1})
    bench.fail("a1", Cause.FATAL)
    assert bench.status.phase == "Failed"
    bench.edit(retry=1)
    bench.restart()
    bench.finish("a1", counters={"second": 1})
    assert (bench.status.phase, bench.status.counters) == ("Succeeded", {"first": 1, "second": 1})
    assert bench.started.count("s0-map-00000") == 1


@pytest.mark.parametrize("seconds_to_store", [0, 60])
def test_a_new_master_adopts_running_tasks_however_late_its_epoch_is_stored(seconds_to_store):
    bench = Bench(["a1", "b1"], 4, partitions=2)
    bench.finish("a1")
    bench.restart(seconds_to_store)
    assert bench.run_to_end().phase == "Succeeded"
    assert len(bench.started) == len(set(bench.started))
