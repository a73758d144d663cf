"""The status as a cluster stores it: the master's, and what only Kubernetes needs."""

from mapreduce_operator.api.status import JobStatus


class StoredStatus(JobStatus):
    """How far the job is. Only its master writes this."""

    master: str = ""
    """Who wrote this status: the installation, the operator's pod and a random token."""
    selector: str = ""
    """The label selector of the job's worker pods."""
