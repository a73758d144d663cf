"""The parts of a pod template that the operator itself reads. The API server checks the rest."""

from typing import Any

from pydantic import ConfigDict, ValidationError

from mapreduce.spec import StepWorkers, Workers
from mapreduce.spec.base import Model
from mapreduce_operator.api.resource import describe
from mapreduce_operator.kube.apiserver.objects import Json


class _Part(Model):
    model_config = ConfigDict(extra="allow", strict=True)


class _Named(_Part):
    name: str


class _Mount(_Named):
    mount_path: str


class _Capabilities(_Part):
    add: list[str] | None = None
    drop: list[str] | None = None


class _Security(_Part):
    capabilities: _Capabilities | None = None
    seccomp_profile: Json | None = None
    app_armor_profile: Json | None = None
    se_linux_options: Json | None = None
    windows_options: Json | None = None


class _Resources(_Part):
    limits: dict[str, str | int | float] | None = None


class _Container(_Named):
    image: str | None = None
    working_dir: str | None = None
    env: list[_Named] | None = None
    ports: list[Json] | None = None
    lifecycle: Json | None = None
    resources: _Resources | None = None
    volume_mounts: list[_Mount] | None = None
    security_context: _Security | None = None


class _Projection(_Part):
    sources: list[dict[str, Json]] | None = None


class _Volume(_Named):
    projected: _Projection | None = None
    image: dict[str, str] | None = None


class _Requirement(_Part):
    key: str
    operator: str
    values: list[str] | None = None


class _Term(_Part):
    match_expressions: list[_Requirement] | None = None
    match_fields: list[_Requirement] | None = None


class _NodeSelector(_Part):
    node_selector_terms: list[_Term]


class _Affinity(_Part):
    required_during_scheduling_ignored_during_execution: list[Any] | None = None
    preferred_during_scheduling_ignored_during_execution: list[Any] | None = None


class _NodeAffinity(_Part):
    required_during_scheduling_ignored_during_execution: _NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: list[Any] | None = None


class _Affinities(_Part):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _Affinity | None = None
    pod_anti_affinity: _Affinity | None = None


class _PodSpec(_Part):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    volumes: list[_Volume] | None = None
    image_pull_secrets: list[_Named] | None = None
    security_context: _Security | None = None
    node_selector: dict[str, str] | None = None
    tolerations: list[Json] | None = None
    affinity: _Affinities | None = None
    priority_class_name: str | None = None
    termination_grace_period_seconds: int | None = None


class _Metadata(Model):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Template(Model):
    metadata: _Metadata | None = None
    spec: _PodSpec | None = None


class _Workers(Model):
    template: _Template | None = None
    env: list[_Named] | None = None
    resources: _Resources | None = None


def shape_fault(workers: Workers | StepWorkers) -> str | None:
    fields = {"template": workers.template, "env": workers.env, "resources": workers.resources}
    try:
        _Workers.model_validate(fields, by_name=False)
    except ValidationError as error:
        return "\n".join(f"spec.workers.{line}" for line in describe(error).splitlines())
    return None
