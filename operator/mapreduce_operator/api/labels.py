"""The labels and names by which a job's pods and other objects are found."""

from typing import Any

JOB_LABEL = "mapreduce.dev/job"
"""The job's name, shortened to fit. For people: programs select by `JOB_UID_LABEL`."""
JOB_UID_LABEL = "mapreduce.dev/job-uid"
WORKER_LABEL = "mapreduce.dev/worker"
PLAN_LABEL = "mapreduce.dev/plan"
SCHEDULE_LABEL = "mapreduce.dev/schedule"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_KUEUE_LABELS = (QUEUE_LABEL, "kueue.x-k8s.io/priority-class")
WORKER_CONTAINER = "worker"
COPY_LABELS = {"app.kubernetes.io/name": "mapreduce-copy"}
"""Of the pods through which `mapreduce cp` and `cat` reach a claim."""
COPY_START_SECONDS = 300
"""How long those commands wait for their pod to run."""


def kueue_labels(owner: dict[str, Any]) -> dict[str, str]:
    """The labels that a schedule passes on to its jobs, and a job to its pods."""
    labels = owner["metadata"].get("labels", {})
    return {name: labels[name] for name in _KUEUE_LABELS if name in labels}


def shortened(name: str, length: int = 63) -> str:
    """The start of an object's name that is still a valid name, and a valid label value."""
    return name[:length].rstrip(".-")
