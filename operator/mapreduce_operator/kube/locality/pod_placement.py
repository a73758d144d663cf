"""Where a job's next pods go. Nothing here does I/O.

Mounts are fixed before a pod is scheduled. So a pod is either pinned to a node and mounts all that
the node holds, or is kept off every such node. The holders that must each have a pod are *anchors*.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from mapreduce_operator.kube.locality.data_locations import Layout
from mapreduce_operator.master.platform_messages import Obstacle


@dataclass(frozen=True)
class Spot:
    node: str | None = None
    """The one node that the pod must run on."""
    preferred: str | None = None
    excluded: frozenset[str] = frozenset()
    names_nodes: bool = True
    """Whether the scheduler is told of `preferred` and `excluded`. If not, an autoscaler can make a
    node for the pod, and the pod is given up if it lands on an excluded one."""


@dataclass(frozen=True)
class Ground:
    """The nodes as one job sees them now."""

    layout: Layout
    pods: Counter[str]
    """The job's pods on each node, or bound for it."""
    serving: frozenset[str]
    """Nodes where one of those pods is running."""
    usable: frozenset[str]
    """Nodes that are up, and accept the job's pods."""
    shunned: frozenset[str]
    """Nodes that the scheduler would use, but that fail tasks or have stopped answering."""
    full: frozenset[str]
    """Holders with no room for more of the job's pods."""
    input_bytes: Mapping[str, int]
    needs_new_nodes: bool = False
    """A pod that named nodes found no room, and no other has landed on an excluded node."""


def anchors(ground: Ground, count: int) -> list[str]:
    """The holders that get a pod, most needed first. More than `count` only if none can go."""
    layout, output_node = ground.layout, ground.layout.output_node
    ranked = sorted(
        layout.holders,
        key=lambda node: (
            node != output_node,
            node not in ground.usable and node not in ground.serving,
            not ground.pods[node],
            -ground.input_bytes.get(node, 0),
            node,
        ),
    )
    left_out: set[str] = set()
    for node in reversed(ranked):
        if len(ranked) - len(left_out) > count and can_spare(layout, left_out | {node}):
            left_out.add(node)
    return [node for node in ranked if node not in left_out]


def can_spare(layout: Layout, nodes: Collection[str]) -> bool:
    return all(len(each.nodes.intersection(nodes)) <= each.spare for each in layout.holdings)


def next_spots(ground: Ground, anchored: list[str]) -> Iterator[Spot]:
    """An endless series: the anchors that lack a pod, then wherever most input is left per pod."""
    pods, holders = ground.pods.copy(), ground.layout.holders
    for node in anchored:
        if not pods[node]:
            pods[node] += 1
            yield Spot(node)

    usable = ground.usable - ground.shunned
    elsewhere = usable - holders
    with_room = (usable & holders) - ground.full
    # With nowhere else to go, a pod waits for room on a holder.
    pinnable = with_room if with_room or elsewhere else (usable & holders or holders)
    # A disk that all pods follow leaves no choice of node.
    near = set() if ground.layout.roaming_claims else elsewhere & ground.input_bytes.keys()
    free = Spot(excluded=holders | ground.shunned, names_nodes=not ground.needs_new_nodes)
    while pinnable or near:
        node = min(
            pinnable | near,
            key=lambda name: (-ground.input_bytes.get(name, 1) / (pods[name] + 1), name),
        )
        pods[node] += 1
        yield Spot(node) if node in holders else replace(free, preferred=node)
    while True:
        yield free


def one_node_warnings(ground: Ground, count: int) -> Iterator[Obstacle]:
    # Until a claim is bound, it may yet prove to be one node's own disk, which holds no one back.
    if count > 1 and ground.layout.settled:
        for claim in ground.layout.roaming_claims:
            yield Obstacle(
                "OneNode",
                f"every worker runs on one node, because only one node at a time can mount the "
                f"claim {claim}; to use more nodes, use a ReadWriteMany claim or s3://",
            )
