"""Where a job's next pods go. Nothing here does I/O.

Mounts are fixed before a pod is scheduled. So a pod is either pinned to a node and mounts all that
the node holds, or is kept off every such node. The nodes that hold data are *data nodes*.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from mapreduce_operator.kube.locality.data_locality import DataLocality
from mapreduce_operator.master.platform_messages import Obstacle


@dataclass(frozen=True)
class Placement:
    node: str | None = None
    """The one node that the pod must run on."""
    preferred: str | None = None
    excluded: frozenset[str] = frozenset()
    names_nodes: bool = True
    """Whether the scheduler is told of `preferred` and `excluded`. If not, an autoscaler can make a
    node for the pod, and the pod is given up if it lands on an excluded one."""


@dataclass(frozen=True)
class JobNodes:
    """The nodes as one job sees them now."""

    locality: DataLocality
    pods: Counter[str]
    """The job's pods on each node, or bound for it."""
    serving: frozenset[str]
    """Nodes where one of those pods is running."""
    usable: frozenset[str]
    """Nodes that are up, and accept the job's pods."""
    avoided: frozenset[str]
    """Nodes that the scheduler would use, but that fail tasks or have stopped answering."""
    full: frozenset[str]
    """Data nodes with no room for more of the job's pods."""
    input_bytes: Mapping[str, int]
    needs_new_nodes: bool = False
    """A pod that named nodes found no room, and no other has landed on an excluded node."""


def required_nodes(nodes: JobNodes, count: int) -> list[str]:
    """The data nodes that get a pod, most needed first. More than `count` only if none can go."""
    locality, output_node = nodes.locality, nodes.locality.output_node
    ranked = sorted(
        locality.data_nodes,
        key=lambda node: (
            node != output_node,
            node not in nodes.usable and node not in nodes.serving,
            not nodes.pods[node],
            -nodes.input_bytes.get(node, 0),
            node,
        ),
    )
    left_out: set[str] = set()
    for node in reversed(ranked):
        if len(ranked) - len(left_out) > count and can_spare(locality, left_out | {node}):
            left_out.add(node)
    return [node for node in ranked if node not in left_out]


def can_spare(locality: DataLocality, nodes: Collection[str]) -> bool:
    return all(len(each.nodes.intersection(nodes)) <= each.spare for each in locality.local_data)


def next_placements(nodes: JobNodes, required: list[str]) -> Iterator[Placement]:
    """Endless: the required nodes that lack a pod, then wherever most input is left per pod."""
    pods, data_nodes = nodes.pods.copy(), nodes.locality.data_nodes
    for node in required:
        if not pods[node]:
            pods[node] += 1
            yield Placement(node)

    usable = nodes.usable - nodes.avoided
    elsewhere = usable - data_nodes
    with_room = (usable & data_nodes) - nodes.full
    # With nowhere else to go, and no new node to hope for, a pod waits for room on a data node.
    has_choice = with_room or elsewhere or nodes.needs_new_nodes
    pinnable = with_room if has_choice else (usable & data_nodes or data_nodes)
    # A disk that all pods follow leaves no choice of node.
    near = set() if nodes.locality.single_node_claims else elsewhere & nodes.input_bytes.keys()
    free = Placement(excluded=data_nodes | nodes.avoided, names_nodes=not nodes.needs_new_nodes)
    while pinnable or near:
        node = min(
            pinnable | near,
            key=lambda name: (-nodes.input_bytes.get(name, 1) / (pods[name] + 1), name),
        )
        pods[node] += 1
        yield Placement(node) if node in data_nodes else replace(free, preferred=node)
    while True:
        yield free


def one_node_warnings(nodes: JobNodes, count: int) -> Iterator[Obstacle]:
    # Until a claim is bound, it may yet prove to be one node's own disk, which holds no one back.
    if count > 1 and nodes.locality.claims_bound:
        for claim in nodes.locality.single_node_claims:
            yield Obstacle(
                "OneNode",
                f"every worker runs on one node, because only one node at a time can mount the "
                f"claim {claim}; to use more nodes, use a ReadWriteMany claim or s3://",
            )
