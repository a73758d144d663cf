"""Which cluster and namespace a command means, or that it means the runs on this machine."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mapreduce_operator.api.manifest import folder_of, read_metadata
from mapreduce_operator.api.resource import ManifestError, Metadata
from mapreduce_operator.client.errors import CommandError, NoSuchJobError
from mapreduce_operator.client.job_source import FoundJob
from mapreduce_operator.client.local_runs import LocalRuns

if TYPE_CHECKING:
    from mapreduce_operator.client.cluster.cluster_jobs import ClusterJobs

_AS_KUBECTL_PRINTS = re.compile(r"^(mrj|mapreducejobs?(\.mapreduce\.dev)?)/")
_MANIFEST_ENDINGS = (".yaml", ".yml", ".json")


def names_a_manifest(argument: str) -> bool:
    return argument.lower().endswith(_MANIFEST_ENDINGS) and os.path.isfile(argument)


def names_a_path(argument: str) -> bool:
    is_job = names_a_manifest(argument) or _AS_KUBECTL_PRINTS.match(argument)
    return not is_job and ("/" in argument or os.sep in argument or argument in (".", ".."))


@dataclass(frozen=True)
class Target:
    namespace: str | None = None
    context: str | None = None
    kubeconfig: Path | None = None
    local: bool = False
    all_namespaces: bool = False

    @property
    def is_local(self) -> bool:
        """Never decided by whether a cluster answers, so that a command means one thing."""
        asks_for_cluster = self.namespace or self.context or self.kubeconfig or self.all_namespaces
        if self.local and asks_for_cluster:
            raise ManifestError("--local does not go with -n, -A, --context or --kubeconfig")
        return self.local or not (asks_for_cluster or _has_cluster())

    def cluster(self) -> "ClusterJobs":
        from mapreduce_operator.client.cluster.cluster_jobs import ClusterJobs
        from mapreduce_operator.client.cluster.connection import Connection

        connection = Connection(self.kubeconfig, self.context)
        return ClusterJobs(connection, self.namespace or connection.namespace, self.all_namespaces)

    def source(self) -> "LocalRuns | ClusterJobs":
        return LocalRuns() if self.is_local else self.cluster()

    def for_job(self, metadata: Metadata) -> "Target":
        stated = metadata.namespace
        if stated and self.namespace and stated != self.namespace:
            raise ManifestError(f"metadata.namespace: it is {stated}, not {self.namespace}")
        return replace(self, namespace=self.namespace or stated)

    def find(
        self, argument: str, *, has_local_flag: bool = True
    ) -> "tuple[LocalRuns | ClusterJobs, FoundJob]":
        """A job by its name, or by its manifest's path."""
        source: LocalRuns | ClusterJobs
        if names_a_manifest(argument):
            metadata = read_metadata(Path(argument))
            name, base = metadata.name, folder_of(Path(argument))
            source = LocalRuns(base) if self.is_local else self.for_job(metadata).cluster()
        else:
            name, source = _AS_KUBECTL_PRINTS.sub("", argument), self.source()
        try:
            if job := source.find(name):
                return source, job
            where = "on this machine" if self.is_local else f"in {source.title}"
            nor_file = ", and no such file" if name.lower().endswith(_MANIFEST_ENDINGS) else ""
            problem = f"there is no job named {name} {where}{nor_file}"
        except CommandError as error:
            problem = str(error)
        if has_local_flag and not self.is_local and LocalRuns().find(name):
            problem += "\nFor the run on this machine, add --local."
        raise NoSuchJobError(problem)


def _has_cluster() -> bool:
    default = os.path.expanduser("~/.kube/config")
    named = os.environ.get("KUBECONFIG") or os.environ.get("KUBERNETES_SERVICE_HOST")
    return bool(named) or os.path.exists(default)
