"""The labels and names by which a job's pods and other objects are found."""

JOB_LABEL = "mapreduce.dev/job"
"""The job's name, shortened to fit. For people: programs select by `JOB_UID_LABEL`."""
JOB_UID_LABEL = "mapreduce.dev/job-uid"
WORKER_LABEL = "mapreduce.dev/worker"
PLAN_LABEL = "mapreduce.dev/plan"
SCHEDULE_LABEL = "mapreduce.dev/schedule"
WORKER_CONTAINER = "worker"
COPY_LABELS = {"app.kubernetes.io/name": "mapreduce-copy"}
"""Of the pods through which `mapreduce cp` and `cat` reach a claim."""
COPY_START_SECONDS = 300
"""How long those commands wait for their pod to run."""


def shortened(name: str, length: int = 63) -> str:
    """The start of an object's name that is still a valid name, and a valid label value."""
    return name[:length].rstrip(".-")
