"""Which nodes hold what a job reads and writes, and so what a pod on each of them mounts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from mapreduce.spec import JobSpec
from mapreduce.spec.paths import Location
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.locality.volume_claims import Claim
from mapreduce_operator.master.platform_messages import Obstacle


@dataclass(frozen=True)
class LocalData:
    """Something that only certain nodes have: a `node://` input, or a claim."""

    name: str
    """The input's field, or the claim's name."""
    nodes: frozenset[str]
    root: str = ""
    """The folder to mount, for an input."""
    spare: int = 0
    """How many of the nodes the job can do without."""

    @property
    def title(self) -> str:
        return self.name if self.root else f"the claim {self.name}"


@dataclass
class DataLocality:
    local_data: list[LocalData] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)
    """Those that every pod mounts."""
    roots: list[str] = field(default_factory=list)
    """The node folders that every pod mounts."""
    single_node_claims: list[str] = field(default_factory=list)
    """Disks that attach to any one node. All pods follow the first, and can move on together."""
    single_pod_claims: list[str] = field(default_factory=list)
    output_claim: str = ""
    cache_claim: str = ""
    claims_bound: bool = True
    """False while a claim waits for its first pod before it is bound."""
    obstacles: list[Obstacle] = field(default_factory=list)

    @property
    def data_nodes(self) -> frozenset[str]:
        return frozenset().union(*(each.nodes for each in self.local_data))

    @property
    def output_node(self) -> str | None:
        return self.claim_nodes.get(self.output_claim)

    @property
    def claim_nodes(self) -> dict[str, str]:
        return {each.name: min(each.nodes) for each in self.local_data if not each.root}

    @property
    def input_nodes(self) -> dict[str, list[str]]:
        return {each.name: sorted(each.nodes) for each in self.local_data if each.root}

    def is_written(self, claim: str) -> bool:
        return claim in (self.output_claim, self.cache_claim)

    def claims_on(self, node: str | None) -> list[str]:
        return self.claims + [name for name, home in self.claim_nodes.items() if home == node]

    def roots_on(self, node: str | None) -> list[str]:
        held = [each.root for each in self.local_data if each.root and node in each.nodes]
        return sorted({*self.roots, *held})


def job_paths(spec: JobSpec) -> Iterator[tuple[str, Location]]:
    """Every path of a job, by its field's name."""
    return ((field, spec.locate(path)) for field, path in spec.all_paths())


def used_by(steps: Collection[int], spec: JobSpec, locality: DataLocality) -> DataLocality:
    """So that a step's own pods are not sent to nodes whose data only other steps read."""
    read = [(name, source.path) for name, step, source in spec.all_inputs() if step in steps]
    inputs = {name for name, path in read if spec.locate(path).scheme == "node"}
    paths = [*(path for _, path in read), *(spec.files or {}).values(), spec.output.path]
    claims = {where.authority for where in map(spec.locate, paths) if where.scheme == "pvc"}
    kept = [each for each in locality.local_data if each.name in (inputs if each.root else claims)]
    return replace(locality, local_data=kept)


def claim_names(spec: JobSpec) -> list[str]:
    return sorted({where.authority for _, where in job_paths(spec) if where.scheme == "pvc"})


def root_of(path: str, roots: Sequence[str]) -> str | None:
    """The narrowest of the chart's roots that holds a path."""
    containing = [root for root in roots if PurePosixPath(path).is_relative_to(root)]
    return max(containing, key=len, default=None)


def locate_data(
    spec: JobSpec,
    pod_spec: Json,
    claims: Collection[Claim],
    nodes: Collection[Node],
    node_roots: Sequence[str],
) -> DataLocality:
    written = {
        f: where.authority for f, where in spec.written_paths().items() if where.scheme == "pvc"
    }
    locality = DataLocality(
        output_claim=written.get("output.path", ""), cache_claim=written.get("cache.path", "")
    )
    accepting = [node for node in nodes if node.accepts(pod_spec)]
    for name, _, source in spec.all_inputs():
        location = spec.locate(source.path)
        if location.scheme != "node":
            continue
        candidates = accepting if source.node_selector is None else nodes
        selected = [node.name for node in candidates if node.has_labels(source.node_selector or {})]
        if not (data_nodes := frozenset(source.nodes or selected)):
            cause = "matches its nodeSelector" if source.node_selector else "accepts the workers"
            locality.obstacles.append(Obstacle("NoInputNodes", f"{name}: no node {cause}"))
        spare = min(source.copies or 1, len(data_nodes)) - 1
        root = root_of(location.path, node_roots) or ""
        locality.local_data.append(LocalData(name, data_nodes, root, spare))
    for path in (spec.files or {}).values():
        if (location := spec.locate(path)).scheme == "node":
            locality.roots.append(root_of(location.path, node_roots) or "")
    _add_claims(locality, claims, nodes, accepting)
    return locality


def _add_claims(
    locality: DataLocality,
    claims: Collection[Claim],
    nodes: Collection[Node],
    accepting: list[Node],
) -> None:
    attachable = []
    for claim in claims:
        locality.claims_bound &= claim.bound
        if claim.in_one_pod_at_a_time:
            locality.single_pod_claims.append(claim.name)
        if home := claim.home(nodes):
            locality.local_data.append(LocalData(claim.name, frozenset({home})))
        elif claim.on_one_node_at_a_time(written=locality.is_written(claim.name)):
            attachable.append(claim)
        else:
            locality.claims.append(claim.name)
    data_nodes = locality.data_nodes
    for claim in attachable:
        reachable = [node.name for node in accepting if node.matches(claim.terms)]
        if data_nodes and reachable and claim.bound:
            # The pods cannot all be on one node, so the disk stays on one that every master picks.
            home = min(reachable, key=lambda name: (name not in data_nodes, name))
            locality.local_data.append(LocalData(claim.name, frozenset({home})))
        else:
            locality.claims.append(claim.name)
            locality.single_node_claims.append(claim.name)
