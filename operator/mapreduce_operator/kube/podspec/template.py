"""A job's pod template, laid over the chart's, laid over settings that pass Pod Security."""

import contextlib
import functools
from collections.abc import Iterable
from typing import Any

from kubernetes.utils.quantity import parse_quantity

from mapreduce.protocol.settings import GRACE_SECONDS
from mapreduce.spec import JobSpec, Workers
from mapreduce_operator.api.labels import WORKER_CONTAINER
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.config import WorkerDefaults
from mapreduce_operator.master.worker_kinds import JOB_KIND, WorkerKind, settings_of

# Lists whose items are matched by a key. Any other list replaces the one beneath it.
_MERGE_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "volumeMounts": "mountPath",
}
_RESTRICTED_POD = {
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "terminationGracePeriodSeconds": GRACE_SECONDS,
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
}
# The cluster autoscaler would otherwise keep every node that has a worker, for its `emptyDir`.
_EVICTABLE = {
    "metadata": {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
}


def overlay(base: Any, top: Any, field: str = "") -> Any:
    """Neither argument is changed. A null in `top` says nothing."""
    if isinstance(top, dict):
        below = base if isinstance(base, dict) else {}
        return below | {
            name: overlay(below.get(name), value, name)
            for name, value in top.items()
            if value is not None
        }
    if not isinstance(top, list):
        return top
    if field not in _MERGE_KEYS:
        return [overlay(None, item) for item in top]
    key = _MERGE_KEYS[field]
    items = {item[key]: item for item in base or []}
    for item in top:
        # A variable or a volume has one source, so two are never blended.
        blended = items.get(item[key]) if field in ("containers", "initContainers") else None
        items[item[key]] = overlay(blended, item)
    return list(items.values())


def with_worker(container: Json, **pod_spec: Any) -> Json:
    return {"spec": {"containers": [{"name": WORKER_CONTAINER} | container], **pod_spec}}


def claim_source(claim: str, *, writable: bool) -> Json:
    """With only the mount read-only, the kubelet would still give every file to `fsGroup`."""
    return {"persistentVolumeClaim": {"claimName": claim, "readOnly": not writable}}


def worker_of(template: Json) -> Json:
    containers: list[Json] = template["spec"]["containers"]
    return next(each for each in containers if each["name"] == WORKER_CONTAINER)


def amount(container: Json, side: str, resource: str) -> float:
    quantity = container.get("resources", {}).get(side, {}).get(resource, 0)
    # The API server refuses a pod with a bad quantity, and names the field.
    with contextlib.suppress(ValueError):
        return float(parse_quantity(quantity))  # type: ignore[no-untyped-call]
    return 0


def containers_of(pod_spec: Json) -> list[Json]:
    return [*pod_spec.get("initContainers", []), *pod_spec.get("containers", [])]


def asked_template(workers: Workers) -> Json:
    """What the job itself asks for."""
    fields = {"image": workers.image, "resources": workers.resources, "env": workers.env}
    asked: Json = overlay(overlay(None, workers.template or {}), with_worker(fields))
    return asked


def spec_for(spec: JobSpec, kind: WorkerKind) -> JobSpec:
    """The job, with this kind's settings as its `workers`."""
    if kind == JOB_KIND:
        return spec
    job, own = spec.workers, settings_of(spec, kind)
    below = asked_template(job)
    top = asked_template(Workers(resources=own.resources, env=own.env, template=own.template))
    # A step's request above the job's limit would be refused.
    named = {name for amounts in _amounts(top) for name in amounts}
    for amounts in _amounts(below):
        for name in named & amounts.keys():
            del amounts[name]
    workers = Workers(
        slots=own.slots or job.slots,
        scratch=own.scratch or job.scratch,
        hadoop_config=job.hadoop_config,
        template=overlay(below, top),
    )
    return spec.model_copy(update={"workers": workers})


def _amounts(template: Json) -> list[Json]:
    resources = worker_of(template).get("resources", {})
    return [resources.get("requests", {}), resources.get("limits", {})]


def controlled_template(asked: Json, chart: Json) -> Json:
    """What the job asks for, with the chart's containers and volumes that this puts in its hands.

    The chart's worker is not among them: it runs the job's code, so its grants are meant for jobs.
    """
    wanted, given = asked["spec"], overlay(None, chart).get("spec", {})
    edited = _names(containers_of(wanted))
    writable = (mount for mount in _mounts(wanted) if not mount.get("readOnly"))
    filled = _names(wanted.get("volumes", [])) | _names(writable)

    def is_taken(container: Json) -> bool:
        return container["name"] != WORKER_CONTAINER and bool(
            container["name"] in edited
            or _names(container.get("volumeMounts", [])) & filled
            or wanted.get("shareProcessNamespace")
        )

    taken = {
        kind: list(filter(is_taken, given.get(kind, [])))
        for kind in ("initContainers", "containers")
    }
    controlled = overlay({"spec": taken}, asked)
    mounted = _names(_mounts(controlled["spec"]))
    volumes = [volume for volume in given.get("volumes", []) if volume["name"] in mounted]
    template: Json = overlay({"spec": {"volumes": volumes}}, controlled)
    return template


def _mounts(pod_spec: Json) -> list[Json]:
    return [mount for each in containers_of(pod_spec) for mount in each.get("volumeMounts", [])]


def _names(items: Iterable[Json]) -> set[str]:
    return {item["name"] for item in items}


def full_template(workers: Workers, defaults: WorkerDefaults) -> Json:
    index = [{"name": "PIP_INDEX_URL", "value": defaults.package_index}]
    container = {
        "image": defaults.image,
        "command": ["python", "-m", "mapreduce.worker"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "env": [*(index if defaults.package_index else []), *defaults.env],
    }
    layers = [with_worker(container, **_RESTRICTED_POD), defaults.template, asked_template(workers)]
    template: Json = functools.reduce(overlay, layers, _EVICTABLE)
    # Whole or not at all: a default request above the job's limit would be refused.
    worker_of(template).setdefault("resources", defaults.resources)
    for each in containers_of(template["spec"]):
        context = each.setdefault("securityContext", {})
        if not context.get("privileged"):
            context.setdefault("allowPrivilegeEscalation", False)
            context.setdefault("capabilities", {}).setdefault("drop", ["ALL"])
    return template
