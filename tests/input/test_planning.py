"""Planning a job and its first stage, with a folder for each node's disk."""

import os

import pytest

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.planning.plan_job import plan_job
from mapreduce.planning.plan_stage import plan_stage
from mapreduce.protocol.plan import JobPlan, StagePlan, unpack
from mapreduce.protocol.settings import Mounts
from mapreduce.protocol.work import AttemptId, PlanJob, PlanStage, ReplicaSet, TaskKind, Topology
from mapreduce.runner.split_reader import SplitReader
from mapreduce.storage import Storage
from tests.input.harness import task_context

NODES = ["a", "b", "c"]


class Cluster:
    """Plans on node `a`, and reaches the other nodes' disks as their workers would."""

    def __init__(self, folder):
        self.folder = folder

    def put(self, files):
        for number, (name, text) in enumerate(files.items()):
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            os.utime(path, (number, number))

    def mounts(self, node):
        disk = self.folder / node
        disk.mkdir(exist_ok=True)
        claims = {"bound": str(disk), "all": str(self.folder)}
        return Mounts(str(self.folder), claims, {"/data": str(disk)})

    def list(self, node, path):
        return Storage(self.mounts(node), node).list(path)

    def read(self, file, offset, length):
        node = file.nodes[-1]
        return Storage(self.mounts(node), node).read_for_peer(file, offset, length)

    def plan(self, source, *, live=NODES, nodes=NODES, namespace="team", **spec):
        spec = {"inputs": [source], "output": {"path": "out"}, "steps": [{}], **spec}
        self.context = task_context(
            self.folder, spec, mounts=self.mounts("a"), remote=self, namespace=namespace
        )
        topology = Topology({"inputs[0]": nodes}, {"bound": "b"})
        body = plan_job(PlanJob(topology, live), self.context).plan.body
        self.context.job_plan = unpack(body, JobPlan)
        return [(file.path, file.nodes) for file in self.context.job_plan.inputs["inputs[0]"]]

    def stage(self):
        attempt = AttemptId(0, TaskKind.PLAN_STAGE, 0, 0)
        plan = plan_stage(attempt, PlanStage(0, 0, {}), self.context).plan
        self.context.stage_plan = unpack(plan.body, StagePlan)
        return plan.outline

    def records(self):
        self.stage()
        storage = Storage(self.mounts("a"), "a", self)
        readers = [SplitReader(self.context, s, storage) for s in self.context.stage_plan.splits]
        return [value for each in readers for block in each.blocks() for value in block.values]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Loading a job's code may move to its working folder.
    return Cluster(tmp_path)


def on_nodes(**options):
    return {"path": "node:///data", **options}


def test_replicas_are_one_file(cluster):
    cluster.put(
        {"a/1.csv": "n\n1\n", "b/1.csv": "n\n1\n", "b/2.csv": "n\n2\n3", "c/2.csv": "n\n2\n3"}
    )
    assert cluster.plan(on_nodes(copies=2, splitSize=4)) == [
        ("node:///data/1.csv", ("a", "b")),
        ("node:///data/2.csv", ("b", "c")),
    ]
    outline = cluster.stage()
    assert outline.replica_sets == [ReplicaSet(("a", "b"), True), ReplicaSet(("b", "c"), True)]
    assert (outline.split_replicas, outline.split_bytes) == ([0, 1, 1], [4, 4, 1])
    assert cluster.records() == [{"n": "1"}, {"n": "2"}, {"n": "3"}]


def test_with_one_copy_each_nodes_files_are_its_own(cluster):
    cluster.put({"c/log": "c", "a/log": "from a", "b/early": "b"})
    cluster.plan(on_nodes(copies=1))
    assert cluster.records() == ["b", "from a", "c"]


def test_planning_goes_on_with_fewer_nodes_down_than_copies(cluster):
    cluster.put({"a/1": "x", "c/1": "x"})
    assert cluster.plan(on_nodes(copies=2), live=["a", "b"]) == [("node:///data/1", ("a",))]


@pytest.mark.parametrize(("copies", "live"), [(None, "ab"), (1, "ab"), (2, "a")])
def test_planning_waits_for_nodes_that_may_hold_input(cluster, copies, live):
    cluster.put({"a/1": "x"})
    with pytest.raises(InfrastructureError, match=r"no worker runs on .*c"):
        cluster.plan(on_nodes(copies=copies), live=list(live))


@pytest.mark.parametrize(
    ("files", "copies", "live", "message"),
    [
        (
            {"a/1": "x", "b/1": "x"},
            None,
            "abc",
            r"1 is on several nodes \(a, b\): set inputs\[0\].copies",
        ),
        ({"a/1": "x"}, 2, "abc", r"1 is only on a, which is fewer than inputs\[0\].copies: 2"),
        ({"a/1": "x"}, 3, "ab", "1 is only on a, .* allowing for c"),
        ({"a/1": "x", "b/1": "xy"}, 2, "abc", "differ in size: 1 bytes on a, and 2 bytes on b"),
        ({"a/1": "x", "b/1": "y"}, 2, "abc", "differ in content"),
        ({}, 2, "abc", "no files found at node:///data"),
    ],
)
def test_doubtful_replicas_fail_the_job(cluster, files, copies, live, message):
    cluster.put(files)
    with pytest.raises(JobError, match=message):
        cluster.plan(on_nodes(copies=copies), live=list(live))


def test_one_machine_is_a_single_node_whatever_copies_says(cluster):
    cluster.put({"a/1": "x"})
    cluster.plan(on_nodes(copies=3), nodes=["a"], live=["a"], namespace="")
    assert cluster.records() == ["x"]


def test_a_claim_bound_to_a_node_is_listed_and_read_there(cluster):
    cluster.put({"b/in/1": "x", "b/table": "y"})
    listed = cluster.plan({"path": "pvc://bound/in"}, files={"table": "pvc://bound/table"})
    assert listed == [("pvc://bound/in/1", ("b",))]
    assert cluster.context.job_plan.files["table"][0].nodes == ("b",)
    assert cluster.records() == ["x"]


def test_a_list_on_a_claim_bound_to_a_node_is_read_there(cluster):
    cluster.put({"b/in/1": "x", "b/in/2": "y", "b/in/paths": "2"})
    assert cluster.plan({"list": "pvc://bound/in/paths"}) == [("pvc://bound/in/2", ("b",))]
    assert cluster.records() == ["y"]


def test_a_folder_of_files_is_not_pieced_together_from_nodes(cluster):
    cluster.put({"in/1": "x", "a/model/1": "1", "b/model/1": "1", "b/model/2": "2"})
    with pytest.raises(JobError, match="node:///data/model/2 is missing on a"):
        cluster.plan({"path": "in"}, files={"model": "node:///data/model"})


@pytest.mark.parametrize(
    ("source", "spec", "message"),
    [
        ({"path": "absent"}, {}, r"inputs\[0\].path: no files found at absent"),
        ({"path": "in/*.csv"}, {}, "no files found at in/"),
        ({"path": "hidden"}, {}, "no files found at hidden"),
        ({"path": "in"}, {"files": {"t": "absent"}}, "files.t: no files found"),
        ({"path": "in"}, {"output": {"path": "in/out"}}, "may not contain each other"),
        ({"path": "in/1"}, {"output": {"path": "pvc://all/in"}}, "may not contain each other"),
        ({"path": "in", "header": False}, {}, r"inputs\[0\]: header applies only to format csv"),
        ({"path": "$(P)", "copies": 2}, {"params": {"P": "in"}}, "apply only to node://"),
        ({"path": "in"}, {"code": {"inline": "def"}}, "SyntaxError"),
    ],
)
def test_a_job_that_cannot_start_claims_nothing(cluster, source, spec, message):
    cluster.put({"in/1": "x", "hidden/_metadata": ""})
    with pytest.raises(JobError, match=message):
        cluster.plan(source, **spec)
    assert not (cluster.folder / "out").exists()
    assert not list(cluster.folder.rglob("_temporary"))


@pytest.mark.parametrize(
    ("step", "spec", "partitions"),
    [
        ({}, {"partitions": 3}, 0),
        ({"reducer": {"builtin": "sum"}}, {}, 1),
        ({"reducer": {"builtin": "sum"}}, {"partitions": 3}, 3),
        ({"reducer": {"builtin": "sum"}, "partitions": 5}, {"partitions": 3}, 5),
    ],
)
def test_partitions(cluster, step, spec, partitions):
    cluster.put({"in/empty": ""})
    cluster.plan({"path": "in"}, steps=[step], **spec)
    assert cluster.stage().partitions == partitions
    assert (cluster.folder / "out/_temporary/owner").exists()
