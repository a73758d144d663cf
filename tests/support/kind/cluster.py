"""A control plane and three worker nodes. All share one folder, and each has a disk of its own."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import yaml
from kubernetes import client, config

from mapreduce_operator.api.resource import API_GROUP, PLURAL, VERSION
from tests.support.kind import image
from tests.support.kind.commands import CommandError, run

SHARED, DISK = "/mnt/shared", "/mnt/disk"
ON_CONTROL_PLANE = {
    "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
    "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
}
# With one control plane, elections only make these two exit whenever the API server is slow.
_NO_ELECTIONS = {
    "kind": "ClusterConfiguration",
    "controllerManager": {"extraArgs": {"leader-elect": "false"}},
    "scheduler": {"extraArgs": {"leader-elect": "false"}},
}


class Node:
    def __init__(self, name, disk):
        self.name, self.disk = name, disk

    def run(self, *command, **options):
        return run("docker", "exec", "--interactive", self.name, *command, **options)

    def processes(self, *texts):
        """The ids of the processes whose command line or environment holds every text."""
        # On standard input, so that the search does not find itself.
        search = "grep -lzsF -f - /proc/[0-9]*/cmdline /proc/[0-9]*/environ; true"
        ids = None
        for text in texts:
            files = self.run("sh", "-c", search, stdin=text).split()
            found = {int(file.split("/")[2]) for file in files}
            ids = found if ids is None else ids & found
        return sorted(ids)

    def signal(self, name, ids):
        self.run("sh", "-c", f"kill -{name} {' '.join(map(str, ids))}")

    @contextmanager
    def frozen(self, ids):
        self.signal("STOP", ids)
        try:
            yield
        finally:
            self.signal("CONT", ids)

    @contextmanager
    def dead(self):
        run("docker", "kill", self.name)
        try:
            yield
        finally:
            run("docker", "start", self.name)


class Cluster:
    def __init__(self, folder, name):
        self.folder, self.name = Path(folder).resolve(), name
        self.kubeconfig, self.shared = self.folder / "kubeconfig", self.folder / "shared"
        names = ("control-plane", "worker", "worker2", "worker3")
        self.nodes = [Node(f"{name}-{each}", self.folder / "disks" / each) for each in names]
        self.control_plane, *self.workers = self.nodes

    @classmethod
    def standing(cls, folder):
        kubeconfig = yaml.safe_load(Path(folder, "kubeconfig").read_text())
        return cls(folder, kubeconfig["current-context"].removeprefix("kind-"))

    def create(self):
        """With the image built and loaded."""
        with ThreadPoolExecutor() as pool:
            building = pool.submit(image.build)
            self._start_nodes()
            building.result()
        image.load(self)

    def delete(self):
        # Pods wrote these as another user.
        with_pod_files = ("find", SHARED, "-mindepth", "1", "-delete")
        try:
            self.control_plane.run(*with_pod_files)
        finally:
            run("kind", "delete", "cluster", "--name", self.name, "--kubeconfig", self.kubeconfig)

    def node(self, name):
        return next(node for node in self.nodes if node.name == name)

    @property
    def gateway(self):
        """The address at which pods reach this machine."""
        inspected = json.loads(run("docker", "inspect", self.control_plane.name))
        return inspected[0]["NetworkSettings"]["Networks"]["kind"]["Gateway"]

    def kubectl(self, *arguments, stdin=None):
        return run("kubectl", "--kubeconfig", self.kubeconfig, *arguments, stdin=stdin)

    def helm(self, *arguments, stdin=None):
        return run("helm", "--kubeconfig", self.kubeconfig, *arguments, stdin=stdin)

    def get(self, *arguments):
        """One object, or a list of them."""
        found = json.loads(self.kubectl("get", *arguments, "--output=json"))
        return found.get("items", found)

    def jobs_in(self, namespace):
        """Tests poll this, and a run of kubectl takes a tenth of a second of their CPU."""
        return self._api.list_namespaced_custom_object(API_GROUP, VERSION, namespace, PLURAL)[
            "items"
        ]

    @cached_property
    def _api(self):
        return client.CustomObjectsApi(config.new_client_from_config(str(self.kubeconfig)))

    def apply(self, *manifests):
        return self.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(manifests))

    @contextmanager
    def having(self, *manifests):
        """For objects that belong to no namespace."""
        self.apply(*manifests)
        try:
            yield
        finally:
            self.kubectl("delete", "--wait=false", "-f-", stdin=yaml.safe_dump_all(manifests))

    def answers(self):
        try:
            return self.kubectl("get", "--raw=/readyz", "--request-timeout=5s") == "ok"
        except CommandError:
            return False

    def _start_nodes(self):
        nodes = []
        for node in self.nodes:
            mounts = {self.shared: SHARED, node.disk: DISK}
            for folder in mounts:
                folder.mkdir(parents=True, exist_ok=True)
            extra = [{"hostPath": str(here), "containerPath": at} for here, at in mounts.items()]
            role = "worker" if node in self.workers else "control-plane"
            nodes.append({"role": role, "extraMounts": extra})
        layout = {
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "kind": "Cluster",
            "nodes": nodes,
            "kubeadmConfigPatches": [yaml.safe_dump(_NO_ELECTIONS)],
        }
        options = ["--name", self.name, "--kubeconfig", self.kubeconfig, "--config=-"]
        if node_image := os.environ.get("KIND_NODE_IMAGE"):
            options += ["--image", node_image]
        run("kind", "create", "cluster", *options, stdin=yaml.safe_dump(layout))
        # A real control plane shares no cores with the workers. Here, fifty pods starting at once
        # would starve the API server and the operator, and cost the leader its Lease.
        run("docker", "update", "--cpu-shares=8192", self.control_plane.name)
        # Tests kill the other nodes.
        dns = json.dumps({"spec": {"replicas": 1, "template": {"spec": ON_CONTROL_PLANE}}})
        self.kubectl("patch", "deployment/coredns", "--namespace=kube-system", "--patch", dns)
        self.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=5m")
