from mapreduce.protocol.work import Cause
from mapreduce_operator.master.node_health import AVOID_SECONDS
from tests.master.driven_master import DrivenMaster


def fail_three_that_succeed_elsewhere(driven, broken, healthy):
    for _ in range(3):
        driven.fail(broken, Cause.CRASH)
    for _ in range(4):
        assert broken[0] not in driven.status.workers.avoided_nodes
        driven.finish(healthy)


def with_a_avoided():
    driven = DrivenMaster(["a1", "b1", "c1"], 30, faults={"maxAttempts": 100})
    fail_three_that_succeed_elsewhere(driven, "a1", "b1")
    driven.fail("a1", Cause.CRASH)
    assert (driven.master.demand().avoided_nodes, driven.running("a1")) == ({"a"}, [])
    return driven


def test_a_node_is_avoided_once_three_tasks_that_failed_there_succeed_elsewhere():
    driven = with_a_avoided()
    driven.restart()
    status = driven.run_to_end()
    assert (status.phase, status.workers.avoided_nodes) == ("Succeeded", ["a"])
    assert "NodeAvoided" in [announcement.reason for announcement in driven.announcements]


def test_tasks_that_fail_everywhere_are_no_nodes_fault():
    driven = DrivenMaster(["a1", "b1", "c1"], 30, faults={"maxAttempts": 100})
    for worker in ("a1", "b1", "c1"):
        for _ in range(4):
            driven.fail(worker, Cause.EXCEPTION)
    assert driven.status.workers.avoided_nodes == []


def test_a_success_on_the_node_clears_its_failures():
    driven = DrivenMaster(["a1", "b1"], 30)
    for _ in range(3):
        driven.fail("a1", Cause.EXCEPTION)
    driven.finish("a1")
    status = driven.run_to_end()
    assert (status.phase, status.workers.avoided_nodes) == ("Succeeded", [])


def test_most_nodes_stay_in_use():
    driven = with_a_avoided()
    driven.finish("b1")
    fail_three_that_succeed_elsewhere(driven, "b1", "c1")
    assert driven.status.workers.avoided_nodes == ["a"]


def test_an_avoided_node_gets_tasks_again_after_a_while():
    driven = with_a_avoided()
    driven.wait(AVOID_SECONDS - 1)
    assert not driven.running("a1")
    driven.wait(1)
    assert driven.running("a1") and not driven.master.demand().avoided_nodes


def test_a_retry_avoids_no_node():
    driven = with_a_avoided()
    driven.fail("b1", Cause.FATAL)
    driven.edit(retry=1)
    driven.restart()
    assert driven.running("a1") and not driven.status.workers.avoided_nodes
