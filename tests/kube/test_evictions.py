import pytest

from mapreduce_operator.kube.workers.pod_status import WorkerPod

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
