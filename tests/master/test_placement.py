from mapreduce_operator.api.history import History
from mapreduce_operator.master.task_placement import LOCALITY_WAIT
from tests.master.driven_master import DrivenMaster


def test_each_worker_starts_with_input_on_its_own_node():
    driven = DrivenMaster(["a1", "b1", "c1"], ["c", "b", "a"])
    assert [driven.running(worker) for worker in ("a1", "b1", "c1")] == [[2], [1], [0]]


def test_a_worker_waits_briefly_before_it_takes_remote_input_and_prefers_its_zone():
    zones = {"a": "east", "b": "west", "c": "east"}
    driven = DrivenMaster(["a1", "b1", "c1"], ["b", "b", "c", "c"], zones=zones)
    driven.wait(LOCALITY_WAIT - 1)
    assert driven.running("a1") == []
    driven.wait(1)
    assert driven.running("a1") == [3]


def test_input_whose_node_died_is_read_from_the_other_replica():
    driven = DrivenMaster(["a1", "b1"], ["ab", "ab"])
    driven.kill("a1")
    assert driven.run_to_end().phase == "Succeeded"


def test_input_with_no_live_replica_is_shown_and_then_read():
    driven = DrivenMaster(["a1", "b1"], ["a", "b"])
    driven.kill("a1")
    status = driven.run_to_end()
    assert status.message == "some input is only on a, where no worker is running"
    assert [c.reason for c in status.conditions if c.type == "Stuck"] == ["InputUnavailable"]
    driven.join("a2")
    assert driven.run_to_end().phase == "Succeeded"


def test_the_platform_learns_where_the_input_is():
    driven = DrivenMaster(["a1"], ["ab", "ac", "a"], sizes=[1, 10, 100])
    assert driven.master.demand().input_bytes_by_node == {"a": 111, "b": 1, "c": 10}


def test_a_reduce_task_that_is_fetching_does_not_keep_a_lost_map_from_a_slot():
    driven = DrivenMaster(["a1", "b1"], 2, partitions=2)
    driven.finish("a1")
    driven.kill("b1")
    assert (driven.running("a1"), driven.running("a1", "reduce")) == ([1], [0])


def test_a_large_cluster_gets_its_tasks_by_the_next_decision():
    workers = [f"a{number}" for number in range(100)]
    driven = DrivenMaster(workers, 100)
    driven.wait(0.25)
    assert sorted(index for worker in workers for index in driven.running(worker)) == [*range(100)]


def test_the_timeline_starts_a_task_when_it_gets_its_slot():
    driven = DrivenMaster(["a1"], 1)
    driven.wait(5)
    driven.began = dict.fromkeys(driven.began, driven.now)
    driven.wait(1)
    [span] = History.unpack(driven.master.snapshot(driven.now).status.history).spans
    assert (span.start, span.end) == (5000, 6000)
