import pytest

from mapreduce_operator.api.labels import WORKER_LABEL
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from mapreduce_operator.kube.workers.pod_tracker import PodTracker

DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
BY_KUBELET = {"phase": "Failed", "reason": "Evicted"}
SHORT = "The node was low on resource: memory. "
OUT_OF_MEMORY = {"name": "worker", "state": {"terminated": {"reason": "OOMKilled"}}}


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


def by_pressure(message):
    return BY_KUBELET | disrupted("TerminationByKubelet") | {"message": SHORT + message}


@pytest.mark.parametrize(
    ("metadata", "status", "evicted"),
    [
        (DELETED, {}, True),
        (DELETED, disrupted("EvictionByEvictionAPI"), True),
        (DELETED, disrupted("PreemptionByScheduler"), True),
        ({}, disrupted("TerminationByKubelet") | {"phase": "Failed", "reason": "Terminated"}, True),
        ({}, by_pressure(""), True),
        ({}, by_pressure("Container worker was using 9Gi, request is 1Gi"), False),
        ({}, BY_KUBELET | {"message": 'Usage of EmptyDir volume "scratch" exceeds'}, False),
        ({}, {"containerStatuses": [OUT_OF_MEMORY]}, False),
    ],
)
def test_a_pod_that_was_taken_away_is_told_from_one_that_used_too_much(metadata, status, evicted):
    names = {"uid": "0", "namespace": "team", "name": "pod"}
    pod = WorkerPod.of({"metadata": names | metadata, "spec": {}, "status": status})
    assert pod.ending and pod.evicted == evicted
    assert pod.overused == (status.get("reason") == "Evicted" and not evicted)


def worker_pod(state, grace=None):
    metadata = {"uid": "0", "namespace": "team", "name": "pod", "labels": {WORKER_LABEL: "1-0"}}
    if grace is not None:
        metadata |= DELETED | {"deletionGracePeriodSeconds": grace}
    status = {"phase": "Running", "containerStatuses": [{"name": "worker", "state": state}]}
    return WorkerPod.of({"metadata": metadata, "spec": {}, "status": status})


def test_a_deleted_pod_is_replaced_at_once_and_ends_with_its_worker():
    tracker = PodTracker({})
    tracker.update([leaving := worker_pod({"running": {}}, grace=60)], (), 0)
    assert (tracker.live, tracker.leaving, tracker.unwanted) == ([], [leaving], [])
    assert not tracker.endings
    tracker.update([ended := worker_pod({"terminated": {"exitCode": 137}}, grace=60)], (), 1)
    assert tracker.unwanted == [ended] and ended.evicted and ended.has_notice
    assert not tracker.backoff.pending


def test_a_pod_that_is_deleted_by_force_has_no_notice():
    pod = worker_pod({"running": {}}, grace=0)
    assert pod.ending and not pod.has_notice


def test_a_worker_that_leaves_soon_after_its_start_has_not_failed_to_start():
    tracker = PodTracker({})
    tracker.asked_to_leave = {"1-0"}
    tracker.update([worker_pod({"terminated": {"exitCode": 143}})], (), 0)
    assert not tracker.backoff.pending


@pytest.mark.parametrize(
    ("stated", "deleted_with", "node_is_ready", "may_hand_over", "expected"),
    [
        (60, None, True, True, 60),
        (60, 60, True, True, None),
        (60, None, True, False, 5),
        (60, 60, True, False, 5),
        (60, 5, True, False, None),
        (60, 0, True, False, None),
        (110, None, True, False, 110),
        (60, 60, False, True, 0),
    ],
)
def test_only_a_pod_that_may_hand_over_gets_the_whole_default_grace_period(
    stated, deleted_with, node_is_ready, may_hand_over, expected
):
    metadata = {"uid": "0", "namespace": "team", "name": "pod"}
    if deleted_with is not None:
        metadata |= DELETED | {"deletionGracePeriodSeconds": deleted_with}
    pod = WorkerPod.of({"metadata": metadata, "spec": {"terminationGracePeriodSeconds": stated}})
    assert pod.grace_to_give(node_is_ready=node_is_ready, may_hand_over=may_hand_over) == expected
