"""Finds out where a job's claims and inputs are."""

import asyncio

from mapreduce.protocol.work import Topology
from mapreduce.spec import JobSpec
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.locality.data_locality import (
    DataLocality,
    claim_names,
    job_paths,
    locate_data,
)
from mapreduce_operator.kube.locality.datanodes import host_nodes
from mapreduce_operator.kube.locality.volume_claims import Claim, read_claim
from mapreduce_operator.master.platform_messages import Obstacle


class DataDiscovery:
    def __init__(self, cluster: Cluster, namespace: str, spec: JobSpec, pod_spec: Json) -> None:
        self._cluster, self._namespace = cluster, namespace
        self._spec, self._pod_spec = spec, pod_spec
        self._claims: dict[str, Claim | None] = dict.fromkeys(claim_names(spec))
        self.reads_hdfs = any(
            where.scheme == "hdfs" and "inputs[" in field for field, where in job_paths(spec)
        )
        self._hosts: dict[str, str] | None = None if self.reads_hdfs else {}
        self.locality: DataLocality | None = None
        """None while it is not known what pods should mount."""
        self.obstacles: list[Obstacle] = []

    @property
    def topology(self) -> Topology | None:
        if self.locality is None or not self.locality.claims_bound or self._hosts is None:
            return None
        return Topology(self.locality.input_nodes, self.locality.claim_nodes, self._hosts)

    async def refresh(self) -> None:
        """Asks the API server only for what is still unknown."""
        unknown = [name for name, claim in self._claims.items() if not (claim and claim.bound)]
        found = await asyncio.gather(
            *(read_claim(self._cluster.client, self._namespace, name) for name in unknown)
        )
        self._claims.update(zip(unknown, found, strict=True))
        if self._hosts is None:
            self._hosts = await host_nodes(self._cluster)
        locality = locate_data(
            self._spec,
            self._pod_spec,
            [claim for claim in self._claims.values() if claim],
            self._cluster.nodes.all(),
            self._cluster.config.policy.node_roots,
        )
        self.obstacles = locality.obstacles + [
            Obstacle("MissingClaim", f"there is no claim {name} in namespace {self._namespace}")
            for name, claim in self._claims.items()
            if claim is None
        ]
        self.locality = None if self.obstacles else locality
