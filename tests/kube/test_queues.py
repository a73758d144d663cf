"""What Kueue and node autoscalers read on a pod, and what Kueue writes there."""

from datetime import UTC, datetime

import pytest

from mapreduce_operator.api.labels import QUEUE_LABEL
from mapreduce_operator.api.schedule import ScheduleSpec
from mapreduce_operator.kube.jobs.cleanup import cleanup_job
from mapreduce_operator.kube.locality.data_locality import DataLocality
from mapreduce_operator.kube.podspec.template import full_template
from mapreduce_operator.kube.schedules.due_times import job_for
from mapreduce_operator.kube.workers.pod_status import WorkerPod
from tests.kube.objects import JOB, config, spec
from tests.kube.test_pods import make

KUEUE = {QUEUE_LABEL: "research", "kueue.x-k8s.io/priority-class": "low"}
LABELLED = JOB | {"metadata": JOB["metadata"] | {"labels": KUEUE | {"team": "a"}}}
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


def test_a_jobs_queue_is_that_of_its_workers_and_its_clean_up():
    chart = {"template": {"metadata": {"labels": {QUEUE_LABEL: "default"}}}}
    template = full_template(spec().workers, config().workers)
    cleanup = cleanup_job(LABELLED, spec(), template, DataLocality())
    for made in (make(job=LABELLED, defaults=chart), cleanup, cleanup["spec"]["template"]):
        labels = made["metadata"]["labels"]
        assert KUEUE.items() <= labels.items() and "team" not in labels
    assert make(defaults=chart)["metadata"]["labels"][QUEUE_LABEL] == "default"


@pytest.mark.parametrize(("own", "queue"), [({}, "research"), ({QUEUE_LABEL: "night"}, "night")])
def test_a_schedules_queue_is_that_of_its_jobs(own, queue):
    template = {"metadata": {"labels": own}, "spec": spec().to_manifest()}
    schedule = ScheduleSpec.model_validate({"schedule": "* * * * *", "jobTemplate": template})
    assert (
        job_for(LABELLED, schedule, datetime.now(UTC))["metadata"]["labels"][QUEUE_LABEL] == queue
    )


def test_an_autoscaler_may_evict_a_worker_unless_a_template_says_otherwise():
    kept = {"template": {"metadata": {"annotations": {SAFE_TO_EVICT: "false"}}}}
    pods = make(), make(workers=kept), make(defaults=kept)
    said = [pod["metadata"]["annotations"][SAFE_TO_EVICT] for pod in pods]
    assert said == ["true", "false", "false"]


def read(pod_spec, condition, **metadata):
    names = {"uid": "0", "namespace": "team", "name": "pod"}
    status = {"conditions": [condition]}
    return WorkerPod.of({"metadata": names | metadata, "spec": pod_spec, "status": status})


def test_a_gated_pod_is_queued_and_not_unschedulable():
    gates = {"schedulingGates": [{"name": "example.com/gate"}]}
    gated = {"type": "PodScheduled", "reason": "SchedulingGated", "message": "blocked"}
    pods = read(gates, gated, labels=KUEUE), read(gates, gated), read({}, gated)
    queues = ["the queue research", "the scheduling gate example.com/gate", ""]
    assert [pod.queue for pod in pods] == queues
    assert not any(pod.unschedulable for pod in pods)


def test_a_preemption_is_an_eviction_with_kueues_words():
    stopped = {"type": "TerminationTarget", "status": "True", "message": "Preempted to fit another"}
    pod = read({}, stopped, deletionTimestamp="2026-01-01T00:00:00Z")
    assert pod.evicted and pod.ending == "was evicted: Preempted to fit another"
