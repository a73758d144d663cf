"""The parts of a pod template that the operator itself reads. The API server checks the rest."""

from typing import Any

from pydantic import ConfigDict, ValidationError, create_model

from mapreduce.spec import StepWorkers, Workers
from mapreduce.spec.base import Model
from mapreduce_operator.api.resource import describe
from mapreduce_operator.kube.apiserver.objects import Json

_MANDATORY = ("name", "mountPath", "key", "operator", "nodeSelectorTerms")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

_NAMED = {"name": str}
_RESOURCES = {"limits": dict[str, str | int | float]}
_SECURITY = {
    "capabilities": {"add": [str], "drop": [str]},
    "seccompProfile": Json,
    "appArmorProfile": Json,
    "seLinuxOptions": Json,
    "windowsOptions": Json,
}
_CONTAINER = {
    "name": str,
    "image": str,
    "workingDir": str,
    "env": [_NAMED],
    "ports": [Json],
    "lifecycle": Json,
    "resources": _RESOURCES,
    "volumeMounts": [{"name": str, "mountPath": str}],
    "securityContext": _SECURITY,
}
_VOLUME = {"name": str, "projected": {"sources": [dict[str, Json]]}, "image": dict[str, str]}
_REQUIREMENT = {"key": str, "operator": str, "values": [str]}
_TERM = {"matchExpressions": [_REQUIREMENT], "matchFields": [_REQUIREMENT]}
_POD_SPEC = {
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "volumes": [_VOLUME],
    "imagePullSecrets": [_NAMED],
    "securityContext": _SECURITY,
    "nodeSelector": dict[str, str],
    "tolerations": [Json],
    "affinity": {
        "nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [_TERM]}, _PREFERRED: [Any]},
        "podAffinity": {_REQUIRED: [Any], _PREFERRED: [Any]},
        "podAntiAffinity": {_REQUIRED: [Any], _PREFERRED: [Any]},
    },
    "priorityClassName": str,
    "terminationGracePeriodSeconds": int,
}


def _type_of(shape: Any) -> Any:
    """A dict stands for an object that may have other fields too, and `[X]` for a list of X."""
    if isinstance(shape, list):
        return list[_type_of(shape[0])]  # type: ignore[misc]
    if not isinstance(shape, dict):
        return shape
    fields: dict[str, Any] = {
        name: _type_of(inner) if name in _MANDATORY else (_type_of(inner) | None, None)
        for name, inner in shape.items()
    }
    return create_model("object", __config__=ConfigDict(extra="allow", strict=True), **fields)


_PodSpec: Any = _type_of(_POD_SPEC)
_Named: Any = _type_of(_NAMED)
_Resources: Any = _type_of(_RESOURCES)


class _PodMetadata(Model):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Template(Model):
    metadata: _PodMetadata | None = None
    spec: _PodSpec | None = None


class _WorkerFields(Model):
    template: _Template | None = None
    env: list[_Named] | None = None
    resources: _Resources | None = None


def shape_fault(workers: Workers | StepWorkers) -> str | None:
    fields = {"template": workers.template, "env": workers.env, "resources": workers.resources}
    try:
        _WorkerFields.model_validate(fields, by_name=False)
    except ValidationError as error:
        return "\n".join(f"spec.workers.{line}" for line in describe(error).splitlines())
    return None
