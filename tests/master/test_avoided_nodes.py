from mapreduce.protocol.work import Cause
from mapreduce_operator.master.node_health import AVOID_SECONDS
from tests.master.driven_master import Bench


def fail_three_that_succeed_elsewhere(bench, broken, healthy):
    for _ in range(3):
        bench.fail(broken, Cause.CRASH)
    for _ in range(4):
        assert broken[0] not in bench.status.workers.avoided_nodes
        bench.finish(healthy)


def with_a_avoided():
    bench = Bench(["a1", "b1", "c1"], 30, faults={"maxAttempts": 100})
    fail_three_that_succeed_elsewhere(bench, "a1", "b1")
    bench.fail("a1", Cause.CRASH)
    assert (bench.master.demand().avoided_nodes, bench.running("a1")) == ({"a"}, [])
    return bench


def test_a_node_is_avoided_once_three_tasks_that_failed_there_succeed_elsewhere():
    bench = with_a_avoided()
    bench.restart()
    status = bench.run_to_end()
    assert (status.phase, status.workers.avoided_nodes) == ("Succeeded", ["a"])
    assert "NodeAvoided" in [notice.reason for notice in bench.notices]


def test_tasks_that_fail_everywhere_are_no_nodes_fault():
    bench = Bench(["a1", "b1", "c1"], 30, faults={"maxAttempts": 100})
    for worker in ("a1", "b1", "c1"):
        for _ in range(4):
            bench.fail(worker, Cause.EXCEPTION)
    assert bench.status.workers.avoided_nodes == []


def test_a_success_on_the_node_clears_its_failures():
    bench = Bench(["a1", "b1"], 30)
    for _ in range(3):
        bench.fail("a1", Cause.EXCEPTION)
    bench.finish("a1")
    status = bench.run_to_end()
    assert (status.phase, status.workers.avoided_nodes) == ("Succeeded", [])


def test_most_nodes_stay_in_use():
    bench = with_a_avoided()
    bench.finish("b1")
    fail_three_that_succeed_elsewhere(bench, "b1", "c1")
    assert bench.status.workers.avoided_nodes == ["a"]


def test_an_avoided_node_gets_tasks_again_after_a_while():
    bench = with_a_avoided()
    bench.wait(AVOID_SECONDS - 1)
    assert not bench.running("a1")
    bench.wait(1)
    assert bench.running("a1") and not bench.master.demand().avoided_nodes


def test_a_retry_avoids_no_node():
    bench = with_a_avoided()
    bench.fail("b1", Cause.FATAL)
    bench.edit(retry=1)
    bench.restart()
    assert bench.running("a1") and not bench.status.workers.avoided_nodes
