"""Which nodes hold what a job reads and writes, and so what a pod on each of them mounts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from mapreduce.spec import JobSpec
from mapreduce.spec.paths import Location
from mapreduce_operator.kube.apiserver.client import Json
from mapreduce_operator.kube.locality.nodes import Node
from mapreduce_operator.kube.locality.volume_claims import Claim
from mapreduce_operator.master.platform_messages import Obstacle


@dataclass(frozen=True)
class Holding:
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
class Layout:
    holdings: list[Holding] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)
    """Those that every pod mounts."""
    roots: list[str] = field(default_factory=list)
    """The node folders that every pod mounts."""
    roaming_claims: list[str] = field(default_factory=list)
    """Disks that attach to any one node. All pods follow the first, and can move on together."""
    single_pod_claims: list[str] = field(default_factory=list)
    output_claim: str = ""
    settled: bool = True
    """False while a claim waits for its first pod before it is bound."""
    obstacles: list[Obstacle] = field(default_factory=list)

    @property
    def holders(self) -> frozenset[str]:
        return frozenset().union(*(holding.nodes for holding in self.holdings))

    @property
    def output_node(self) -> str | None:
        return self.claim_nodes.get(self.output_claim)

    @property
    def claim_nodes(self) -> dict[str, str]:
        return {each.name: min(each.nodes) for each in self.holdings if not each.root}

    @property
    def input_nodes(self) -> dict[str, list[str]]:
        return {each.name: sorted(each.nodes) for each in self.holdings if each.root}

    def claims_on(self, node: str | None) -> list[str]:
        return self.claims + [name for name, home in self.claim_nodes.items() if home == node]

    def roots_on(self, node: str | None) -> list[str]:
        held = [each.root for each in self.holdings if each.root and node in each.nodes]
        return sorted({*self.roots, *held})


def locations(spec: JobSpec) -> Iterator[tuple[str, Location]]:
    """Every path of a job, by its field's name."""
    for name, _, source in spec.all_inputs():
        yield f"{name}.path", spec.locate(source.path)
    for name, path in (spec.files or {}).items():
        yield f"files.{name}", spec.locate(path)
    yield "output.path", spec.locate(spec.output.path)


def claim_names(spec: JobSpec) -> list[str]:
    return sorted({where.authority for _, where in locations(spec) if where.scheme == "pvc"})


def root_of(path: str, roots: Sequence[str]) -> str | None:
    """The narrowest of the chart's roots that holds a path."""
    holding = [root for root in roots if PurePosixPath(path).is_relative_to(root)]
    return max(holding, key=len, default=None)


def lay_out(
    spec: JobSpec,
    pod_spec: Json,
    claims: Collection[Claim],
    nodes: Collection[Node],
    node_roots: Sequence[str],
) -> Layout:
    output = spec.locate(spec.output.path)
    layout = Layout(output_claim=output.authority if output.scheme == "pvc" else "")
    accepting = [node for node in nodes if node.accepts(pod_spec)]
    for name, _, source in spec.all_inputs():
        location = spec.locate(source.path)
        if location.scheme != "node":
            continue
        candidates = accepting if source.node_selector is None else nodes
        selected = [node.name for node in candidates if node.has_labels(source.node_selector or {})]
        if not (holders := frozenset(source.nodes or selected)):
            cause = "matches its nodeSelector" if source.node_selector else "accepts the workers"
            layout.obstacles.append(Obstacle("NoInputNodes", f"{name}: no node {cause}"))
        spare = min(source.copies or 1, len(holders)) - 1
        root = root_of(location.path, node_roots) or ""
        layout.holdings.append(Holding(name, holders, root, spare))
    for path in (spec.files or {}).values():
        if (location := spec.locate(path)).scheme == "node":
            layout.roots.append(root_of(location.path, node_roots) or "")
    _place_claims(layout, claims, nodes, accepting)
    return layout


def _place_claims(
    layout: Layout, claims: Collection[Claim], nodes: Collection[Node], accepting: list[Node]
) -> None:
    roaming = []
    for claim in claims:
        layout.settled &= claim.bound
        if claim.in_one_pod_at_a_time:
            layout.single_pod_claims.append(claim.name)
        if home := claim.home(nodes):
            layout.holdings.append(Holding(claim.name, frozenset({home})))
        elif claim.on_one_node_at_a_time(written=claim.name == layout.output_claim):
            roaming.append(claim)
        else:
            layout.claims.append(claim.name)
    holders = layout.holders
    for claim in roaming:
        reachable = [node.name for node in accepting if node.matches(claim.terms)]
        if holders and reachable and claim.bound:
            # The pods cannot all be on one node, so the disk stays on one that every master picks.
            home = min(reachable, key=lambda name: (name not in holders, name))
            layout.holdings.append(Holding(claim.name, frozenset({home})))
        else:
            layout.claims.append(claim.name)
            layout.roaming_claims.append(claim.name)
