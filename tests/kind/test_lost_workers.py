"""Whatever happens to pods and nodes, a job gives the bytes and counters of a clean run."""

from contextlib import contextmanager

from mapreduce_operator.api.labels import JOB_LABEL
from tests.support.kind.cluster import DISK
from tests.support.kind.cues import CuedJob, on_two_disks_each
from tests.support.kind.space import condition

GREEDY_ONCE = """
def on_entry(kind, turn):
    if (kind, turn) == ("map", 3):
        hoard = [b"x" * 2**20 for _ in range(1024)]
"""


def losses(status):
    return " ".join(failure.message for failure in status.failures)


def test_a_pod_that_is_deleted_evicted_or_out_of_memory(space, cluster, clean):
    small = {"count": 1, "resources": {"limits": {"memory": "300Mi"}}}
    deleted, evicted, greedy = space.start_all(
        CuedJob(space, clean, "deleted", faults={"backupTasks": False, "maxAttempts": 1}),
        CuedJob(space, clean, "evicted", workers={"count": 1}),
        CuedJob(space, clean, "greedy", code=GREEDY_ONCE, workers=small).allow(),
    )
    finished = deleted.halfway_through_maps()
    victim = finished[0].pod
    space.kubectl("delete", "pod", victim, "--wait=false")
    deleted.await_runs("map", len(finished) + 3)

    evicted.halfway_through_maps(workers=1)
    reduced = evicted.halfway_through_reduces()
    node = reduced[0].node
    try:
        cluster.kubectl(
            "drain", node, f"--pod-selector={JOB_LABEL}=evicted", "--delete-emptydir-data"
        )
        assert not losses(evicted.finish())
    finally:
        cluster.kubectl("uncordon", node)
    assert evicted.runs("reduce")[-1].node != node
    assert not evicted.repeated() & {run.task for run in reduced}

    assert not losses(deleted.finish())
    assert not deleted.repeated() & {run.task for run in finished}
    assert "handed over" in deleted.event("WorkerLeft")["message"]
    assert "memory" in losses(greedy.finish())


def test_a_dead_node(new_space, cluster, clean):
    space = new_space(restricted=False)
    replicated = on_two_disks_each(space)
    running = CuedJob(space, clean, "running", source=replicated).start()
    finished = running.halfway_through_maps(workers=3)
    node = cluster.node(finished[0].node)
    (node.disk / f"{space.name}-only").write_text("here\n")
    only_there = [{"path": f"node://{DISK}/{space.name}-only", "nodes": [node.name]}]

    with node.dead():
        late = CuedJob(space, clean, "late", source=replicated).allow().start()
        lines = "def mapper(_, line): yield None, line"
        stranded = space.start(lines, name="stranded", inputs=only_there, workers={"count": 1})
        assert "sent no heartbeat" in losses(running.finish())
        assert running.repeated() >= {run.task for run in finished if run.node == node.name}
        assert node.name in condition(late.finish(), "Warning").message
        assert node.name in stranded.stuck("InputUnavailable").message
        assert stranded.seconds_until("InputUnavailable") <= 15
    assert stranded.wait().succeeded().lines == ["here"]


@contextmanager
def partition(cluster, first, second):
    """Pods on the two nodes reach everything but each other."""
    rules = []
    try:
        for here, there in ((first, second), (second, first)):
            pods = cluster.get("node", there)["spec"]["podCIDR"]
            rule = ("FORWARD", "--source", pods, "--jump", "DROP")
            cluster.node(here).run("iptables", "--insert", *rule)
            rules.append((here, rule))
        yield
    finally:
        for here, rule in rules:
            cluster.node(here).run("iptables", "--delete", *rule)


def test_workers_that_reach_the_master_but_not_each_other(space, cluster, clean):
    job = CuedJob(space, clean).start()
    job.halfway_through_maps()
    with partition(cluster, *{run.node for run in job.runs("map")}):
        assert "cannot reach each other" in losses(job.finish())
