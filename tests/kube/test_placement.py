"""Which nodes hold a job's files, and where its pods go."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import msgspec
import pytest

from mapreduce_operator.kube.locality.data_locations import lay_out
from mapreduce_operator.kube.locality.pod_placement import (
    Ground,
    Spot,
    anchors,
    next_spots,
    one_node_warnings,
)
from mapreduce_operator.kube.locality.volume_claims import Claim
from mapreduce_operator.kube.podspec.worker_pod import SPOT_ANNOTATION
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.pod_tracker import PATIENCE, SILENCE, Muster
from mapreduce_operator.master.platform_messages import Demand
from tests.kube.objects import node, spec, term

NODES = [node(name, labels={"topology.kubernetes.io/zone": f"zone-{name}"}) for name in "abc"]
ONCE = frozenset({"ReadWriteOnce"})


def layout(claims=(), nodes=NODES, pod_spec=None, **source):
    job = spec(inputs=[{"path": "node:///data"} | source]) if source else spec()
    return lay_out(job, pod_spec or {}, claims, nodes, ["/data"])


def ground(laid_out, usable="abc", full="", input_bytes=None):
    nothing = frozenset()
    return Ground(
        laid_out, Counter(), nothing, frozenset(usable), nothing, frozenset(full), input_bytes or {}
    )


def spots(where, count):
    return list(islice(next_spots(where, anchors(where, count)), count))


def test_a_node_that_is_down_still_holds_input_but_a_tainted_one_never_did():
    def tainted(name, key):
        return node(name, ready=False, taints=[{"key": key, "effect": "NoSchedule"}])

    nodes = [node("a"), tainted("down", "node.kubernetes.io/unreachable"), tainted("gpu", "gpu")]
    assert layout(nodes=nodes, copies=1).holders == {"a", "down"}
    tolerant = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
    assert layout(nodes=nodes, pod_spec=tolerant, copies=1).holders == {"a", "down", "gpu"}


def test_a_selector_that_matches_no_node_is_an_obstacle():
    [obstacle] = layout(nodeSelector={"disk": "yes"}).obstacles
    assert obstacle.message == "inputs[0]: no node matches its nodeSelector"


@pytest.mark.parametrize(
    ("copies", "count", "usable", "expected"),
    [(1, 1, "abc", "abc"), (2, 3, "abc", "abc"), (2, 2, "bc", "bc"), (3, 1, "c", "c")],
)
def test_replicas_let_fewer_workers_cover_the_input(copies, count, usable, expected):
    assert anchors(ground(layout(copies=copies), usable), count) == list(expected)


def test_further_pods_go_where_most_input_is_left_unless_there_is_no_room():
    laid_out, sizes = layout(nodes=NODES[:2], copies=1), {"a": 10, "b": 100}
    assert [spot.node for spot in spots(ground(laid_out, input_bytes=sizes), 4)] == list("babb")
    assert spots(ground(laid_out, full="ab"), 3)[2] == Spot(excluded=frozenset("ab"))


def test_a_local_volume_pins_the_pod_that_writes_to_it():
    claim = Claim("out", modes=ONCE, terms=[term("kubernetes.io/hostname", "In", "b")])
    laid_out = layout([claim])
    assert spots(ground(laid_out), 1) == [Spot("b")]
    assert (laid_out.claims_on("b"), laid_out.claims_on("a")) == (["out"], [])


def test_a_zonal_disk_takes_all_pods_with_it_unless_they_are_needed_elsewhere():
    claim = Claim("out", modes=ONCE, terms=[term("topology.kubernetes.io/zone", "In", "zone-b")])
    assert layout([claim]).roaming_claims == ["out"]
    assert layout([claim], copies=1).claim_nodes == {"out": "b"}


@pytest.mark.parametrize(("heard", "moves"), [({}, True), ({"a": 0}, True), ({"a": 5}, False)])
def test_a_pod_leaves_a_silent_node_but_waits_for_a_busy_one(heard, moves):
    muster, pods = Muster(heard), [WorkerPod("uid", "team", "pod", "job", "1-0", Spot(), node="a")]
    for now in (0, SILENCE):
        muster.count(pods, dismissed=(), now=now)
    where = muster.ground(layout(), NODES, {}, Demand(epoch=1, count=1))
    assert list(muster.misplaced(where, anchored=())) == (pods if moves else [])


def test_a_claim_that_many_may_read_is_still_written_from_one_node():
    laid_out = layout([Claim(name, modes=ONCE | {"ReadOnlyMany"}) for name in ("in", "out")])
    assert laid_out.roaming_claims == ["out"]
    [warning] = one_node_warnings(ground(laid_out), 2)
    assert "the claim out" in warning.message
    assert not list(one_node_warnings(ground(laid_out), 1))
    assert not list(one_node_warnings(ground(layout([Claim("out", False, ONCE)])), 2))


def test_a_pod_with_no_room_stops_naming_nodes_until_one_lands_where_it_may_not():
    muster, demand = Muster({}), Demand(epoch=1, count=1, avoided_nodes=frozenset("a"))

    def after(*pods):
        for now in (0, PATIENCE):
            muster.count(list(pods), dismissed=(), now=now)
        where = muster.ground(layout(), NODES[:1], {}, demand)
        return list(muster.misplaced(where, anchored=())), spots(where, 1)[0]

    _, naming = after()
    assert naming == Spot(excluded=frozenset("a"))
    waiting = WorkerPod("0", "team", "pod", "job", "1-0", naming, unschedulable="no room")
    removed, silent = after(waiting)
    assert (removed, silent) == ([waiting], replace(naming, names_nodes=False))
    assert after(replace(waiting, uid="1", worker="1-1", spot=silent)) == ([], silent)

    annotations = {SPOT_ANNOTATION: msgspec.json.encode(silent).decode()}
    metadata = {"uid": "1", "namespace": "team", "name": "pod", "annotations": annotations}
    landed = WorkerPod.of({"metadata": metadata, "spec": {"nodeName": "a"}})
    assert after(landed) == ([], naming)
    assert muster.spent == [landed]
    assert after(waiting) == ([], naming)
