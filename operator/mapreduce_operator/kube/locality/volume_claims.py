"""Where a PersistentVolumeClaim can be mounted."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from mapreduce_operator.kube.apiserver.async_client import AsyncClient
from mapreduce_operator.kube.apiserver.objects import CLAIMS, VOLUMES, Json
from mapreduce_operator.kube.locality.nodes import Node

_AREA_LABEL = re.compile("zone|region")


@dataclass(frozen=True)
class Claim:
    name: str
    bound: bool = True
    modes: frozenset[str] = frozenset({"ReadWriteMany"})
    terms: list[Json] = field(default_factory=list)
    """Its volume's node affinity."""

    def on_one_node_at_a_time(self, *, written: bool) -> bool:
        shared_for_reading = "ReadOnlyMany" in self.modes and not written
        return not ("ReadWriteMany" in self.modes or shared_for_reading)

    @property
    def in_one_pod_at_a_time(self) -> bool:
        return "ReadWriteOncePod" in self.modes

    def home(self, nodes: Collection[Node]) -> str | None:
        """The node whose own disk it is. A zone that has one node today may have two tomorrow."""
        keys = [each["key"] for term in self.terms for each in term.get("matchExpressions", [])]
        if not self.terms or (keys and all(_AREA_LABEL.search(key) for key in keys)):
            return None
        matching = [node.name for node in nodes if node.matches(self.terms)]
        return matching[0] if len(matching) == 1 else None


async def read_claim(client: AsyncClient, namespace: str, name: str) -> Claim | None:
    claim = await client.get(CLAIMS, namespace, name)
    if claim is None:
        return None
    modes = frozenset(claim["spec"].get("accessModes", []))
    volume_name = claim["spec"].get("volumeName")
    volume = await client.get(VOLUMES, "", volume_name) if volume_name else None
    if volume is None:
        return Claim(name, bound=False, modes=modes)
    required = volume["spec"].get("nodeAffinity", {}).get("required", {})
    return Claim(name, modes=modes, terms=required.get("nodeSelectorTerms", []))
