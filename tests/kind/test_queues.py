"""A job in a queue: with scheduling gates that the test lifts, and under Kueue itself."""

import json

import pytest

from mapreduce_operator.api.labels import QUEUE_LABEL
from tests.support.kind.cues import MAPS, CuedJob
from tests.support.kind.kueue import running_kueue
from tests.support.kind.space import condition, eventually, resource
from tests.support.programs import require

KUEUE = "kueue.x-k8s.io/v1beta2"


def labelled(job, **labels):
    named = {f"kueue.x-k8s.io/{name.replace('_', '-')}": value for name, value in labels.items()}
    job.manifest["metadata"]["labels"] = named
    return job


def queued(job, words):
    status = job.until(lambda status: words in status.message, words)
    assert condition(status, "Queued") and not condition(status, "Stuck")
    return status


def gated(job):
    return [pod["metadata"]["name"] for pod in job.pods() if pod["spec"].get("schedulingGates")]


def test_gated_workers_are_queued_and_an_evicted_one_queues_again(space, clean):
    def admit(pod):
        space.kubectl("patch", "pod", pod, "-p", json.dumps({"spec": {"schedulingGates": None}}))

    gates = {"spec": {"schedulingGates": [{"name": "example.com/admission"}]}}
    job = CuedJob(space, clean, workers={"count": 2, "template": gates})
    labelled(job, queue_name="research").start()
    status = queued(job, "queued: 2 workers wait for the queue research")
    assert (status.phase, status.start_time) == ("Pending", None)

    first, second = gated(job)
    admit(first)
    job.halfway_through_maps(workers=1)
    assert queued(job, "1 worker waits").phase == "Running"

    space.kubectl("label", "mrj", job.name, f"{QUEUE_LABEL}=night", "--overwrite")
    space.evict(first)
    queued(job, "2 workers wait")
    queues = {p["metadata"]["name"]: p["metadata"]["labels"][QUEUE_LABEL] for p in job.pods()}
    assert [queues[pod] for pod in gated(job) if pod != second] == ["night"]
    admit(second)
    assert not condition(job.finish(), "Queued")
    assert not [event for event in job.events() if event["reason"] == "Unschedulable"]
    eventually(lambda: not job.pods(), "the gated pod to go too")


def queue_for_one_pod():
    quota = {"cpu": "1", "memory": "1Gi", "pods": "1"}
    resources = [{"name": name, "nominalQuota": amount} for name, amount in quota.items()]
    group = {"coveredResources": list(quota), "flavors": [{"name": "any", "resources": resources}]}
    rules = {"namespaceSelector": {}, "preemption": {"withinClusterQueue": "LowerPriority"}}
    return [
        resource("ResourceFlavor", "any", KUEUE),
        resource("WorkloadPriorityClass", "urgent", KUEUE, value=100),
        resource("ClusterQueue", "all", KUEUE, spec=rules | {"resourceGroups": [group]}),
        resource("LocalQueue", "research", KUEUE, spec={"clusterQueue": "all"}),
    ]


@pytest.mark.soak
def test_kueue_admits_preempts_and_lets_go(space, cluster, clean):
    require("go", "kueue")
    with running_kueue(cluster, space.name):
        usual, deleted = (
            labelled(CuedJob(space, clean, name, workers={"count": 2}), queue_name=queue).start()
            for name, queue in (("usual", "research"), ("deleted", "missing"))
        )
        for job in (usual, deleted):
            queued(job, "queued: 2 workers wait")
        assert all(pod["metadata"]["finalizers"] for pod in deleted.pods())
        deleted.delete()
        eventually(lambda: not deleted.pods(), "the deleted job's pods to go")

        space.apply(*queue_for_one_pod())
        finished = usual.halfway_through_maps(workers=1)
        queued(usual, "1 worker waits")

        urgent = CuedJob(space, clean, "urgent", workers={"count": 1})
        labelled(urgent, queue_name="research", priority_class="urgent").start()
        urgent.await_runs("map", 1)
        assert queued(usual, "2 workers wait").maps == f"{len(finished)}/{MAPS}"
        urgent.finish()
        usual.finish()
        assert not usual.repeated() & {run.task for run in finished}
        eventually(lambda: not space.get("pods,workloads"), "pods and their Workloads to go")

        # Its clean-up is a batch Job, which must get through the queue too.
        halted = CuedJob(space, clean, "halted", workers={"count": 1})
        labelled(halted, queue_name="research").start().halfway_through_reduces()
        halted.delete()
        eventually(lambda: not (halted.output / "_temporary").exists(), "the clean-up")
