"""The operator's settings, which the chart passes as JSON in one environment variable."""

import json
import os
from typing import Literal

from pydantic import Field

from mapreduce.spec.base import Model, Schemaless

CONFIG_VARIABLE = "MAPREDUCE_OPERATOR"
GRPC_PORT = 7070
WORKER_PORT = 7071
HTTP_PORT = 8080
WORKER_USER = 65532
"""The image's user, and the chart's `fsGroup`."""
OPENSHIFT_API = "security.openshift.io"
"""Anyone may ask whether a cluster has this API group."""


class Policy(Model):
    """What creating a job may grant. An empty list of accounts or images allows any."""

    node_roots: list[str] = Field(default_factory=list)
    service_accounts: list[str] = Field(default_factory=list)
    images: list[str] = Field(default_factory=list)
    allow_host_paths: bool = False
    allow_host_namespaces: bool = False
    allow_privilege: bool = False
    allow_api_token: bool = False


class WorkerDefaults(Model):
    image: str
    count: int = 2
    max: int = 10
    resources: Schemaless = Field(default_factory=dict)
    env: list[Schemaless] = Field(default_factory=list)
    template: Schemaless = Field(default_factory=dict)
    package_index: str = ""

    def on_openshift(self) -> "WorkerDefaults":
        """OpenShift gives pods a user and an `fsGroup` of the namespace's, and refuses others."""
        defaults = self.model_copy(deep=True)
        context = (defaults.template.get("spec") or {}).get("securityContext") or {}
        if context.get("fsGroup") == WORKER_USER:
            del context["fsGroup"]
        return defaults


class Config(Model):
    name: str
    """Of the installation's Lease, its headless Service and the Secret with its CA."""
    namespace: str
    pod: str
    cluster_domain: str = "cluster.local"
    namespaces: list[str] = Field(default_factory=list)
    """Where jobs are served. Empty for everywhere."""
    lease_seconds: int = 10
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    workers: WorkerDefaults
    policy: Policy = Field(default_factory=Policy)

    @classmethod
    def from_environment(cls) -> "Config":
        values = json.loads(os.environ[CONFIG_VARIABLE])
        return cls.model_validate(values | {"pod": os.environ["POD_NAME"]})

    @property
    def master_address(self) -> str:
        # The last dot spares each worker a walk through its DNS search list.
        return f"{self.name}.{self.namespace}.svc.{self.cluster_domain}.:{GRPC_PORT}"
