"""What a worker is told when it starts, as JSON in one environment variable."""

import os

from msgspec import Struct

from mapreduce.protocol.s3_access import S3Access
from mapreduce.protocol.work import JobIdentity

SETTINGS_VARIABLE = "MAPREDUCE_WORKER"
# These come from the downward API or from a Secret, so they cannot be part of the JSON.
NODE_VARIABLE = "MAPREDUCE_NODE"
ADDRESS_VARIABLE = "MAPREDUCE_ADDRESS"
SECRET_VARIABLE = "MAPREDUCE_SECRET"

GRACE_SECONDS = 60


class Mounts(Struct, frozen=True):
    """Where the manifest's paths are in this worker's file system."""

    base: str
    """What relative plain paths start from."""
    claims: dict[str, str] = {}
    node_roots: dict[str, str] = {}
    """A folder of the node, and where it is mounted."""
    code: str = ""
    """The folder with the keys of `code.configMap`."""
    s3: dict[str, S3Access | None] = {}


class WorkerSettings(Struct, frozen=True):
    job: JobIdentity
    worker: str
    master: str
    """`host:port`. Every address of the host is tried."""
    scratch: str
    mounts: Mounts
    slots: int = 1
    writes_output: bool = True
    port: int = 0
    """For other workers. 0 takes a free one."""
    tls_folder: str = ""
    """Holds `ca.crt`, `tls.crt` and `tls.key`. Empty on one machine, where gRPC is on loopback."""
    shares_disk: bool = False
    """Whether every worker's scratch folder is on one file system, as on one machine."""
    cores: float = 0
    """The pod's limit, or else its request. 0 stands for all that the machine has."""
    sharing_workers: int = 1
    """How many workers share those cores and the GPUs: more than one only on one machine."""
    ordinal: int = 0
    """This worker's rank among them."""
    grace_seconds: float = GRACE_SECONDS
    """How long it has to leave, after SIGTERM."""


def machine_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
