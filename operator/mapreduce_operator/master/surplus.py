"""Which workers go when there are too many."""

from collections import Counter
from collections.abc import Collection, Iterator

from mapreduce.protocol.work import Topology
from mapreduce_operator.master.workers import Worker


def surplus_workers(
    workers: list[Worker],
    wanted: int,
    may_go: list[Worker],
    topology: Topology,
    avoided: Collection[str],
) -> Iterator[Worker]:
    """Those that hold the least first, and never the last that reaches some input or the output."""
    surplus = len(workers) - wanted
    if surplus <= 0:
        return
    needed = {*topology.claim_nodes.values()}.union(*topology.input_nodes.values())
    on_node = Counter(worker.node for worker in workers)
    writers = sum(worker.writes_output for worker in workers)
    for worker in sorted(
        may_go, key=lambda w: (w.node not in avoided, -w.free_slots, len(w.map_outputs))
    ):
        is_needed = (worker.node in needed and on_node[worker.node] == 1) or (
            worker.writes_output and writers == 1
        )
        if surplus > 0 and not is_needed:
            surplus -= 1
            on_node[worker.node] -= 1
            writers -= worker.writes_output
            yield worker
