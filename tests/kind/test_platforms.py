"""The defaults, beside what real clusters add. Rules that kind lacks are stated as policies."""

import os
from contextlib import contextmanager

import pytest

from mapreduce_operator.cli.starter import write_project
from mapreduce_operator.kube.config import OPENSHIFT_API, WORKER_USER
from tests.cli import windows
from tests.support.kind.cluster import SHARED
from tests.support.kind.commands import CommandError
from tests.support.kind.cues import CuedJob
from tests.support.kind.space import condition, eventually, resource

ONE_WORKER = {"steps": [{}], "workers": {"count": 1}}


def add_disk(space, name, *modes):
    """A claim that only its owner can write. The kubelet applies `fsGroup` to it, as to a disk."""
    folder = space.folder / name
    folder.mkdir(0o755)
    terms = {"accessModes": list(modes), "storageClassName": ""}
    any_node = {"key": "topology.kubernetes.io/zone", "operator": "DoesNotExist"}
    volume = resource("PersistentVolume", f"{space.name}-{name}")
    volume["metadata"]["labels"] = {"mapreduce.dev/test-space": space.name}
    volume["spec"] = terms | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": f"{SHARED}/{space.name}/{name}"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [any_node]}]}},
        "claimRef": {"namespace": space.name, "name": name},
    }
    asked = terms | {"resources": {"requests": {"storage": "1Gi"}}}
    space.apply(volume, resource("PersistentVolumeClaim", name, spec=asked))
    space.kubectl("wait", "--for=jsonpath={.status.phase}=Bound", f"pvc/{name}", "--timeout=2m")
    return folder


def test_reading_leaves_a_claim_as_it_was_and_writing_holds_workers_to_one_node(space, shell):
    source = add_disk(space, "source", "ReadWriteOnce", "ReadOnlyMany")
    target = add_disk(space, "target", "ReadWriteOnce", "ReadOnlyMany")
    (source / "a.txt").write_text("tide\n")

    def owners():
        return [(each.st_gid, each.st_mode) for each in map(os.stat, (source, source / "a.txt"))]

    before = owners()
    paths = {"inputs": [{"path": "pvc://source"}], "output": {"path": "pvc://target/out"}}
    job = space.start(steps=[{}], workers={"count": 3}, **paths)
    job.output = target / "out"
    result = job.wait().succeeded()
    assert result.lines == ["0\ttide"]
    assert shell("cat", "pvc://source/a.txt").out == "tide\n"

    assert owners() == before
    assert target.stat().st_gid == WORKER_USER
    warning = condition(result.status, "Warning")
    assert warning.reason == "OneNode" and "the claim target" in warning.message
    assert "source" not in warning.message


def test_workers_spread_over_the_nodes_that_there_are(space, clean):
    job = CuedJob(space, clean, workers={"count": 3}).start()
    assert len({run.node for run in job.await_runs("map", 3)}) == 3
    assert not any(pod["spec"].get("affinity") for pod in job.pods())
    assert not condition(job.finish(), "Warning")


def test_a_worker_that_needs_a_new_node_names_none(space, cluster):
    """Karpenter would pass it over. Here, a node that is uncordoned stands for the one it makes."""
    holder, new, other = cluster.workers
    disk = space.add_claim("disk", holder)
    space.write({"in/a.txt": "tide\n"})
    # A node has room for only one such worker.
    cores = int(cluster.get("node", holder.name)["status"]["allocatable"]["cpu"])
    workers = {"count": 2, "resources": {"requests": {"cpu": f"{cores * 600}m"}}}
    code = """
    import os, time

    def mapper(offset, line):
        while not os.path.exists("/mapreduce/claims/data/go"):
            time.sleep(0.1)
        yield offset, line
    """

    def unnamed():
        return [pod["spec"] for pod in job.pods() if not pod["spec"].get("affinity")]

    cluster.kubectl("cordon", new.name, other.name)
    try:
        job = space.start(code, workers=workers, output={"path": "pvc://disk/out"})
        job.until(lambda _: unnamed(), "a pod that names no node")
        cluster.kubectl("uncordon", new.name)
        job.until(lambda status: status.workers.ready == 2, "both workers")
    finally:
        cluster.kubectl("uncordon", new.name, other.name)
    assert [each["nodeName"] for each in unnamed()] == [new.name]
    space.write({"go": ""})
    job.output = disk / "out"
    assert job.wait().succeeded().lines == ["0\ttide"]


def test_the_operator_creates_a_missing_lease_and_no_other(operator, space):
    operator.kubectl("scale", f"deployment/{operator.name}", "--replicas=0")
    try:
        eventually(lambda: not operator.pods(), "the operator to stop")
        operator.kubectl("delete", "lease", operator.name)
    finally:
        operator.kubectl("scale", f"deployment/{operator.name}", "--replicas=2")
    space.write({"in/a.txt": "tide\n"})
    space.start(**ONE_WORKER).wait().succeeded()

    leader = operator.leader()
    operator.kubectl("delete", "lease", operator.name)
    eventually(lambda: operator.kubectl("get", "leases", "--output=name"), "a new Lease")
    assert operator.leader() == leader
    account = f"--as=system:serviceaccount:{operator.namespace}:{operator.name}"
    with pytest.raises(CommandError):
        operator.kubectl("auth", "can-i", "create", "leases/another", account)
    operator.install()


@contextmanager
def like_openshift(space, operator):
    """Its API group, and its refusal of a user or an `fsGroup` that it did not assign."""
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object"}}
    names = {"plural": "securitycontextconstraints", "kind": "SecurityContextConstraints"}
    group = resource(
        "CustomResourceDefinition",
        f"{names['plural']}.{OPENSHIFT_API}",
        "apiextensions.k8s.io/v1",
        spec={"group": OPENSHIFT_API, "scope": "Cluster", "names": names, "versions": [version]},
    )
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    rules = {
        "matchConstraints": {
            "resourceRules": [pods | {"operations": ["CREATE"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        },
        "validations": [
            {"expression": f"!has(object.spec.securityContext.{field})"}
            for field in ("fsGroup", "runAsUser")
        ],
    }
    binding = {"policyName": space.name, "validationActions": ["Deny"]}
    api = "admissionregistration.k8s.io/v1"
    try:
        with space.cluster.having(
            group,
            resource("ValidatingAdmissionPolicy", space.name, api, spec=rules),
            resource("ValidatingAdmissionPolicyBinding", space.name, api, spec=binding),
        ):
            space.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
            operator.restart()
            yield
    finally:
        eventually(lambda: OPENSHIFT_API not in space.kubectl("api-versions"), "the group to go")
        operator.restart()


def test_on_openshift_no_pod_asks_for_a_user_or_a_group(space, operator, shell):
    (shell.folder / "a.txt").write_text("tide\n")
    with like_openshift(space, operator):
        shell("cp", "a.txt", "pvc://data/in/")
        job = space.start(**ONE_WORKER)
        job.wait().succeeded()
        assert shell("cat", job.name).out == "0\ttide\n"
        chosen = {"template": {"spec": {"securityContext": {"fsGroup": 1000}}}}
        space.start(name="chosen", steps=[{}], workers=chosen).stuck("PodRefused")


def test_the_cluster_commands_work_on_windows(shell):
    write_project(folder := shell.folder / "demo")
    shell.folder, shell.program = folder, windows.MAPREDUCE
    shell("cp", "data/input", "pvc://data/input")
    name = shell("submit", "job.yaml", "--wait", "-o", "json").json["metadata"]["name"]
    assert name in shell("list").out
    assert "Succeeded" in shell("status", name).out
    assert "keeper" in shell("cat", name).out
    shell("logs", name)
    shell("cp", "pvc://data/input", "back")
    assert os.listdir(folder / "back") == os.listdir(folder / "data" / "input")
    shell("delete", name)
