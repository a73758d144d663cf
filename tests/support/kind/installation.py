"""One release of the chart."""

import json
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from mapreduce_operator.kube.podspec.template import overlay
from tests.support.kind import image
from tests.support.kind.cluster import DISK, ON_CONTROL_PLANE
from tests.support.kind.commands import REPOSITORY
from tests.support.waiting import wait_until

CHART = REPOSITORY / "helm" / "mapreduce-operator"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
VALUES = ON_CONTROL_PLANE | {
    "image": {"repository": image.NAME, "tag": image.TAG},
    "policy": {"nodeRoots": [DISK]},
    # Every node claims all of this machine's cores, and the tests overlap many small jobs.
    "workers": {"resources": {"requests": {"cpu": "20m", "memory": "64Mi"}}},
}


class Installation:
    def __init__(self, cluster, namespace="mapreduce-system"):
        self.cluster, self.namespace, self.name = cluster, namespace, "mapreduce"

    def install(self, **values):
        """Or upgrade, to the tests' values with these laid over them."""
        metadata = {"name": self.namespace, "labels": RESTRICTED}
        self.cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        options = ["--install", "--namespace", self.namespace, "--values=-"]
        merged = json.dumps(overlay(VALUES, values))
        self.cluster.helm("upgrade", self.name, CHART, *options, stdin=merged)
        self._wait_for_rollout()
        self.cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def uninstall(self):
        self.cluster.helm("uninstall", self.name, "--namespace", self.namespace)
        self.cluster.kubectl("delete", "namespace", self.namespace, "--wait=false")

    @contextmanager
    def configured(self, **values):
        try:
            self.install(**values)
            yield
        finally:
            self.install()

    def restart(self):
        self.kubectl("delete", "pods", "--all")
        self._wait_for_rollout()

    def kubectl(self, *arguments):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments)

    def pods(self):
        return self.cluster.get("pods", "--namespace", self.namespace)

    def leader(self):
        """The name of the pod that holds the Lease, or held it last."""
        return self.kubectl("get", "lease", self.name, "--output=jsonpath={.spec.holderIdentity}")

    def process_of(self, pod):
        def found():
            return self.cluster.control_plane.processes(f"POD_NAME={pod}", "MAPREDUCE_OPERATOR={")

        return wait_until(found, f"the process of {pod}", 180)

    def kill_leader(self):
        pod = self.leader()
        self.cluster.control_plane.signal("KILL", self.process_of(pod))
        return pod

    def await_standby(self):
        """A replica that was killed may be kept waiting by its kubelet; a new pod is not."""
        for pod in self.pods():
            name, [container] = pod["metadata"]["name"], pod["status"]["containerStatuses"]
            if name != self.leader() and not container["ready"]:
                self.kubectl("delete", "pod", name)
        self._wait_for_rollout()

    def fetch(self, path, pod=None):
        proxy = f"/api/v1/namespaces/{self.namespace}/pods/{pod or self.leader()}:8080/proxy"
        return self.cluster.kubectl("get", "--raw", proxy + path)

    def metric(self, name, /, pod=None, **labels):
        """The sum of the series that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.fetch("/metrics", pod))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def logs(self, *options):
        selector = f"--selector=app.kubernetes.io/instance={self.name}"
        return self.kubectl("logs", selector, "--tail=-1", *options)

    def _wait_for_rollout(self):
        self.kubectl("rollout", "status", f"deployment/{self.name}", "--timeout=5m")

        def settled():
            pods = [pod["metadata"] for pod in self.pods()]
            leaving = any("deletionTimestamp" in pod for pod in pods)
            return not leaving and self.leader() in [pod["name"] for pod in pods]

        wait_until(settled, "a leader", 180)
