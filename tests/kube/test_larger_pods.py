"""Which pods are made and removed: larger ones, surplus ones, and those that never start."""

from dataclasses import replace

import pytest

from mapreduce_operator.kube.locality.pod_placement import Placement
from mapreduce_operator.kube.podspec.memory import enlarged
from mapreduce_operator.kube.podspec.template import with_worker, worker_of
from mapreduce_operator.kube.workers.pod_creator import pods_to_create
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.pod_tracker import PodTracker
from mapreduce_operator.master.platform_messages import Demand, LargerWorkers
from tests.kube.test_evictions import OUT_OF_MEMORY, by_pressure
from tests.kube.test_placement import NODES, job_nodes, located

LARGER = LargerWorkers(doublings=1, memory=2000, max_memory=8000, count=1)


@pytest.mark.parametrize(
    ("request_", "limit", "expected"),
    [("250", "1k", (500, 2000)), (None, "1k", (2000, 2000)), ("1k", None, (2000, 8000))],
)
def test_only_the_memory_of_a_larger_worker_differs(request_, limit, expected):
    given = {"requests": {"cpu": 1}, "limits": {}}
    for side, memory in (("requests", request_), ("limits", limit)):
        given[side] |= {"memory": memory} if memory else {}
    assert worker_of(enlarged(with_worker({"resources": given}), LARGER))["resources"] == {
        "requests": {"cpu": 1, "memory": str(expected[0])},
        "limits": {"memory": str(expected[1])},
    }


@pytest.mark.parametrize(
    ("status", "out_of_memory"),
    [
        ({"containerStatuses": [OUT_OF_MEMORY]}, True),
        (by_pressure("Container worker was using 9Gi, request is 1Gi"), True),
        (by_pressure("Container other was using 9Gi, request is 1Gi"), False),
        ({"phase": "Failed", "reason": "Evicted", "message": "Usage of EmptyDir volume"}, False),
    ],
)
def test_which_endings_are_for_lack_of_memory(status, out_of_memory):
    names = {"uid": "0", "namespace": "team", "name": "pod"}
    pod = WorkerPod.of({"metadata": names, "spec": {}, "status": status})
    assert pod.out_of_memory == out_of_memory


def pod(worker, placement=Placement(), **state):  # noqa: B008
    return WorkerPod(worker, "team", worker, "job", worker, placement, **state)


@pytest.mark.parametrize("kind_can_start", [False, True])
def test_only_workers_too_small_to_start_slow_the_making_of_pods(kind_can_start):
    tracker = PodTracker({})
    tracker.kind_can_start = kind_can_start
    for now in range(3):
        tracker.observe(pod(f"1-{now}", ending="died", out_of_memory=True, lifetime=1), (), now)
    assert tracker.backoff.allows(2) == kind_can_start


def test_a_larger_pod_is_made_beside_the_others():
    tracker = PodTracker({})
    tracker.update([pod("1-0"), pod("1-1-large2")], (), 0)
    missing = tracker.missing({0: 2, 1: 1, 2: 1})
    pods = pods_to_create(job_nodes(located()), missing, 2, [LARGER])
    assert [larger for _, larger in pods] == [LARGER, None]


def test_of_the_pods_beyond_the_count_only_those_with_no_node_are_removed():
    tracker, nodes = PodTracker({}), job_nodes(located())
    pods = [pod("1-0", node="a"), pod("1-1", Placement("b")), pod("1-2"), pod("1-3-large1")]
    tracker.update(pods, (), 0)
    nodes.pods.update("ab")
    assert tracker.surplus({0: 3, 1: 1}, nodes, ["b"]) == []
    assert tracker.surplus({0: 1}, nodes, ["b"]) == pods[2:]


def test_pods_that_starved_nodes_neither_start_nor_remove_do_not_pile_up():
    tracker, pods, moves = PodTracker({}), [], []
    for now in range(600):
        tracker.update(pods, (), now)
        nodes, room = tracker.job_nodes(located(), NODES, {}, Demand(1, 4)), tracker.room(4, 0)
        missing = tracker.missing({0: 4})[0]
        if moved := list(tracker.misplaced(nodes, required=()))[: max(0, room - missing)]:
            pods = [replace(each, ending="was deleted") if each in moved else each for each in pods]
            moves.append(now)
        new = range(len(pods), len(pods) + min(room, missing))
        pods += [pod(f"1-{number}", node=min(nodes.usable)) for number in new]
    assert (len(pods), len(tracker.live)) == (10, 4)
    assert moves[1] - moves[0] >= 2 * (moves[0] - 1)


def test_workers_that_were_given_back_and_cannot_go_yet_leave_room_for_replacements():
    tracker, pods = PodTracker({}), [pod(f"1-{number}", node="a") for number in range(8)]
    tracker.asked_to_leave = {each.worker for each in pods}
    tracker.update(pods, (), 0)
    assert tracker.room(2, 0) >= tracker.missing({0: 2})[0] == 2
    tracker.update([replace(each, has_notice=True) for each in pods], (), 1)
    assert tracker.room(2, 0) == 0
