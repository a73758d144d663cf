"""Kueue itself on the cluster, from its own manifests, with the command that Go installed.

CGO_ENABLED=0 go install sigs.k8s.io/kueue/cmd/kueue@v0.17.0
"""

import json
import shutil
from contextlib import contextmanager

import yaml

from tests.support.kind import image
from tests.support.kind.cluster import ON_CONTROL_PLANE, SHARED
from tests.support.kind.commands import run

MODULE = "sigs.k8s.io/kueue@v0.17.0"
_NAMESPACE = "--namespace=kueue-system"


@contextmanager
def running_kueue(cluster, namespace):
    """It sees only that namespace's pods, so that a failure here stops no other test."""
    folder = json.loads(run("go", "mod", "download", "-json", MODULE))["Dir"]
    text = cluster.kubectl("kustomize", f"{folder}/config/default")
    # An APIService that does not answer keeps every namespace from being deleted.
    objects = [o for o in yaml.load_all(text, yaml.CSafeLoader) if o["kind"] != "APIService"]
    webhooks = [each for each in objects if "webhooks" in each]
    for hook in (hook for each in webhooks for hook in each["webhooks"]):
        hook["namespaceSelector"] = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    [deployment] = [each for each in objects if each["kind"] == "Deployment"]
    _run_from_shared_folder(deployment["spec"]["template"]["spec"])
    shutil.copy(shutil.which("kueue"), cluster.shared / "kueue")
    try:
        cluster.kubectl("create", "--filename=-", stdin=_listed(objects))
        cluster.kubectl(_NAMESPACE, "rollout", "status", "deployment", "--timeout=5m")
        yield
    finally:
        try:
            # While Kueue still runs, since only it removes its finalizers.
            cluster.kubectl("--namespace", namespace, "delete", "mrj,pods", "--all", "--timeout=2m")
            kinds = "workloads,localqueues,clusterqueues,resourceflavors"
            cluster.kubectl("delete", kinds, "--all", "--all-namespaces", "--timeout=2m")
        finally:
            delete = ("delete", "--ignore-not-found", "--timeout=2m", "--filename=-")
            cluster.kubectl(*delete, stdin=_listed(webhooks))
            cluster.kubectl(*delete, stdin=_listed(objects))
            (cluster.shared / "kueue").unlink()


def _run_from_shared_folder(pod):
    [container] = pod["containers"]
    container |= {"image": image.IMAGE, "imagePullPolicy": "Never", "command": ["/kueue"]}
    container["volumeMounts"].append({"name": "command", "mountPath": "/kueue"})
    del container["livenessProbe"], container["resources"]
    pod["volumes"].append({"name": "command", "hostPath": {"path": f"{SHARED}/kueue"}})
    pod |= ON_CONTROL_PLANE


def _listed(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
