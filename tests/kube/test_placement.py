"""Which nodes hold a job's files, and where its pods go."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import msgspec
import pytest

from mapreduce_operator.kube.locality.data_locality import locate_data
from mapreduce_operator.kube.locality.pod_placement import (
    JobNodes,
    Placement,
    next_placements,
    one_node_warnings,
    required_nodes,
)
from mapreduce_operator.kube.locality.volume_claims import Claim
from mapreduce_operator.kube.podspec.worker_pod import PLACEMENT_ANNOTATION
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.pod_tracker import (
    GRACE_SECONDS,
    KUBELET_SILENCE_SECONDS,
    PodTracker,
)
from mapreduce_operator.master.platform_messages import Demand
from tests.kube.objects import node, spec, term

NODES = [node(name, labels={"topology.kubernetes.io/zone": f"zone-{name}"}) for name in "abc"]
ONCE = frozenset({"ReadWriteOnce"})


def located(claims=(), nodes=NODES, pod_spec=None, **source):
    job = spec(inputs=[{"path": "node:///data"} | source]) if source else spec()
    return locate_data(job, pod_spec or {}, claims, nodes, ["/data"])


def job_nodes(locality, usable="abc", full="", input_bytes=None):
    nothing = frozenset()
    return JobNodes(
        locality,
        Counter(),
        nothing,
        frozenset(usable),
        nothing,
        frozenset(full),
        input_bytes or {},
    )


def first_placements(where, count):
    return list(islice(next_placements(where, required_nodes(where, count)), count))


def test_a_node_that_is_down_still_holds_input_but_a_tainted_one_never_did():
    def tainted(name, key):
        return node(name, ready=False, taints=[{"key": key, "effect": "NoSchedule"}])

    nodes = [node("a"), tainted("down", "node.kubernetes.io/unreachable"), tainted("gpu", "gpu")]
    assert located(nodes=nodes, copies=1).data_nodes == {"a", "down"}
    tolerant = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    assert located(nodes=nodes, pod_spec=tolerant, copies=1).data_nodes == {"a", "down", "gpu"}


def test_a_selector_that_matches_no_node_is_an_obstacle():
    [obstacle] = located(nodeSelector={"disk": "yes"}).obstacles
    assert obstacle.message == "inputs[0]: no node matches its nodeSelector"


@pytest.mark.parametrize(
    ("copies", "count", "usable", "expected"),
    [(1, 1, "abc", "abc"), (2, 3, "abc", "abc"), (2, 2, "bc", "bc"), (3, 1, "c", "c")],
)
def test_replicas_let_fewer_workers_cover_the_input(copies, count, usable, expected):
    assert required_nodes(job_nodes(located(copies=copies), usable), count) == list(expected)


def test_further_pods_go_where_most_input_is_left_unless_there_is_no_room():
    locality, sizes = located(nodes=NODES[:2], copies=1), {"a": 10, "b": 100}
    assert [
        placement.node for placement in first_placements(job_nodes(locality, input_bytes=sizes), 4)
    ] == list("babb")
    assert first_placements(job_nodes(locality, full="ab"), 3)[2] == Placement(
        excluded=frozenset("ab")
    )


def test_a_local_volume_pins_the_pod_that_writes_to_it():
    claim = Claim("out", modes=ONCE, terms=[term("kubernetes.io/hostname", "In", "b")])
    locality = located([claim])
    assert first_placements(job_nodes(locality), 1) == [Placement("b")]
    assert (locality.claims_on("b"), locality.claims_on("a")) == (["out"], [])


def test_a_zonal_disk_takes_all_pods_with_it_unless_they_are_needed_elsewhere():
    claim = Claim("out", modes=ONCE, terms=[term("topology.kubernetes.io/zone", "In", "zone-b")])
    assert located([claim]).single_node_claims == ["out"]
    assert located([claim], copies=1).claim_nodes == {"out": "b"}


@pytest.mark.parametrize(("heard", "moves"), [({}, True), ({"a": 0}, True), ({"a": 5}, False)])
def test_a_pod_leaves_a_silent_node_but_waits_for_a_busy_one(heard, moves):
    tracker, pods = (
        PodTracker(heard),
        [WorkerPod("uid", "team", "pod", "job", "1-0", Placement(), node="a")],
    )
    for now in (0, KUBELET_SILENCE_SECONDS):
        tracker.update(pods, dismissed=(), now=now)
    where = tracker.job_nodes(located(), NODES, {}, Demand(epoch=1, count=1))
    assert list(tracker.misplaced(where, required=())) == (pods if moves else [])


def test_a_claim_that_many_may_read_is_still_written_from_one_node():
    locality = located([Claim(name, modes=ONCE | {"ReadOnlyMany"}) for name in ("in", "out")])
    assert locality.single_node_claims == ["out"]
    [warning] = one_node_warnings(job_nodes(locality), 2)
    assert "the claim out" in warning.message
    assert not list(one_node_warnings(job_nodes(locality), 1))
    assert not list(one_node_warnings(job_nodes(located([Claim("out", False, ONCE)])), 2))


def test_a_pod_with_no_room_stops_naming_nodes_until_one_lands_where_it_may_not():
    tracker, demand = PodTracker({}), Demand(epoch=1, count=1, avoided_nodes=frozenset("a"))

    def after(*pods):
        for now in (0, GRACE_SECONDS):
            tracker.update(list(pods), dismissed=(), now=now)
        where = tracker.job_nodes(located(), NODES[:1], {}, demand)
        return list(tracker.misplaced(where, required=())), first_placements(where, 1)[0]

    _, naming = after()
    assert naming == Placement(excluded=frozenset("a"))
    waiting = WorkerPod("0", "team", "pod", "job", "1-0", naming, unschedulable="no room")
    removed, silent = after(waiting)
    assert (removed, silent) == ([waiting], replace(naming, names_nodes=False))
    assert after(replace(waiting, uid="1", worker="1-1", placement=silent)) == ([], silent)

    annotations = {PLACEMENT_ANNOTATION: msgspec.json.encode(silent).decode()}
    metadata = {"uid": "1", "namespace": "team", "name": "pod", "annotations": annotations}
    landed = WorkerPod.of({"metadata": metadata, "spec": {"nodeName": "a"}})
    assert after(landed) == ([], naming)
    assert tracker.unwanted == [landed]
    assert after(waiting) == ([], naming)


def test_an_extra_pod_leaves_a_full_data_node_so_that_an_autoscaler_can_make_one():
    tracker, locality = PodTracker({}), located(nodes=NODES[:1], copies=1)
    first = WorkerPod("0", "team", "pod", "job", "1-0", Placement("a"), unschedulable="no room")

    def after(*pods):
        for now in (0, GRACE_SECONDS):
            tracker.update(list(pods), dismissed=(), now=now)
        where = tracker.job_nodes(locality, NODES[:1], {}, Demand(epoch=1, count=2))
        return list(tracker.misplaced(where, required="a")), next(next_placements(where, []))

    assert after(first) == ([], Placement("a"))
    extra = replace(first, uid="1", worker="1-1")
    running = replace(first, node="a", running=True, unschedulable="")
    assert after(running, extra) == ([extra], Placement(excluded=frozenset("a"), names_nodes=False))
