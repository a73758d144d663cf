"""Kubernetes objects and settings, with only what a test cares about spelled out."""

from mapreduce.spec import JobSpec
from mapreduce_operator.kube.config import Config
from mapreduce_operator.kube.locality.nodes import Node

UID = "0123abcd-0000-0000-0000-000000000000"
JOB = {
    "apiVersion": "mapreduce.dev/v1",
    "kind": "MapReduceJob",
    "metadata": {"namespace": "team", "name": "job", "uid": UID},
}


def config(**policy):
    values = {"name": "mapreduce", "namespace": "system", "pod": "operator-0"}
    policy = {"nodeRoots": ["/data"]} | policy
    return Config.model_validate(values | {"workers": {"image": "ours:1"}, "policy": policy})


def spec(**fields):
    usual = {"inputs": [{"path": "pvc://in"}], "output": {"path": "pvc://out/x"}, "steps": [{}]}
    return JobSpec.model_validate(usual | fields)


def pod(**fields):
    return {"workers": {"template": {"spec": fields}}}


def worker(**fields):
    return pod(containers=[{"name": "worker"} | fields])


def volume(**source):
    return pod(volumes=[{"name": "extra"} | source])


def node(name, *, ready=True, labels=None, **node_spec):
    return Node.of(
        {
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name} | (labels or {})},
            "spec": node_spec,
            "status": {"conditions": [{"type": "Ready", "status": str(ready)}]},
        }
    )


def term(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
