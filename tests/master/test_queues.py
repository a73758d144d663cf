"""Workers that wait in a queue are no fault, and no clock runs against them."""

from mapreduce.protocol.work import Topology
from mapreduce_operator.master.liveness import FIRST_CONTACT_LIMIT, SPARE_REPLICA_WAIT
from mapreduce_operator.master.platform_messages import Queued
from tests.master.driven_master import DrivenMaster


def queue(driven, *workers, admitted=(), pinned=False):
    nodes = frozenset(worker[0] for worker in workers if pinned)
    queued = Queued(frozenset(workers), nodes, "the queue research")
    driven.observe(starting=frozenset([*workers, *admitted]), queued=queued)


def holding(driven):
    return {each.type for each in driven.status.conditions if each.status == "True"}


def test_a_job_is_queued_for_any_time_and_starts_with_those_admitted():
    driven = DrivenMaster([], 2, activeDeadlineSeconds=10)
    queue(driven, "a1", "b1")
    driven.wait(FIRST_CONTACT_LIMIT + 10)
    status = driven.status
    assert (status.phase, status.start_time) == ("Pending", None)
    assert status.message == "queued: 2 workers wait for the queue research"
    assert holding(driven) == {"Queued"} and not driven.dismissed

    queue(driven, "b1", admitted=["a1"])
    driven.join("a1")
    assert driven.running("a1") == [0]
    assert driven.status.message.endswith("; queued: 1 worker waits for the queue research")
    assert driven.run_to_end().phase == "Succeeded"
    assert holding(driven) == {"Complete"}


def test_the_deadline_of_a_job_that_has_begun_goes_on_in_the_queue():
    driven = DrivenMaster(["a1"], 1, activeDeadlineSeconds=10)
    driven.evict("a1")
    queue(driven, "a2")
    driven.wait(30)
    assert "activeDeadlineSeconds" in driven.status.message


def on_three_nodes():
    driven = DrivenMaster([], ["ab", "bc"], inputs=[{"path": "node:///in", "copies": 2}])
    driven.observe(topology=Topology(input_nodes={"inputs[0]": list("abc")}))
    queue(driven, "b1", "c1", pinned=True)
    driven.join("a1")
    driven.wait(SPARE_REPLICA_WAIT + 1)
    assert not driven.started and holding(driven) == {"Queued"}
    return driven


def test_planning_does_not_wait_for_a_queued_worker_that_it_can_do_without():
    driven = on_three_nodes()
    queue(driven, "c1", admitted=["b1"], pinned=True)
    driven.join("b1")
    assert driven.running("a1") and driven.running("b1")


def test_planning_waits_for_a_worker_from_when_it_is_admitted():
    driven = on_three_nodes()
    queue(driven, admitted=["b1", "c1"])
    driven.join("b1")
    driven.wait(1)
    assert not driven.started
    driven.join("c1")
    assert driven.started and not holding(driven)


def test_input_whose_only_worker_is_queued_is_not_unavailable():
    driven = DrivenMaster(["a1", "b1"], ["a", "b"])
    driven.evict("b1")
    assert holding(driven) == {"Stuck"}
    queue(driven, "b2", pinned=True)
    assert holding(driven) == {"Queued"}
