"""What a job may not ask for. The operator makes pods for people who may have no right to."""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

from mapreduce.spec import JobSpec
from mapreduce_operator.kube.apiserver.objects import Json
from mapreduce_operator.kube.certificates import IDENTITY_PREFIX
from mapreduce_operator.kube.config import Config, Policy
from mapreduce_operator.kube.jobs.plan_store import PLAN_PREFIX
from mapreduce_operator.kube.locality.data_locality import job_paths, root_of
from mapreduce_operator.kube.podspec.template import (
    asked_template,
    containers_of,
    controlled_template,
    full_template,
    spec_for,
    worker_of,
)
from mapreduce_operator.kube.podspec.template_shape import shape_fault
from mapreduce_operator.kube.podspec.worker_pod import NODE_VOLUME_PREFIX
from mapreduce_operator.master.platform_messages import Obstacle
from mapreduce_operator.master.worker_kinds import (
    JOB_KIND,
    WorkerKind,
    field_of,
    kinds_of_steps,
    settings_of,
)

_EPHEMERAL_VOLUMES = {
    "configMap",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "projected",
    "secret",
}
_ALLOWED_VOLUMES = _EPHEMERAL_VOLUMES | {"csi", "nfs", "persistentVolumeClaim"}
_TEMPLATE = "spec.workers.template"


def refusal(spec: JobSpec, namespace: str, config: Config) -> Obstacle | None:
    if namespace == config.namespace:
        return Obstacle(
            "Forbidden",
            f"jobs may not run in {namespace}, the operator's own namespace, where they could "
            "mount its credentials; use another",
        )
    for kind in sorted({JOB_KIND, *kinds_of_steps(spec)}):
        if refused := _refusal_of(kind, spec, config):
            message = refused.message.replace(field_of(JOB_KIND), field_of(kind))
            return Obstacle(refused.reason, message)
    return None


def _refusal_of(kind: WorkerKind, spec: JobSpec, config: Config) -> Obstacle | None:
    if fault := shape_fault(spec.workers if kind == JOB_KIND else settings_of(spec, kind)):
        return Obstacle("InvalidSpec", fault)
    spec = spec_for(spec, kind)
    if forbidden := list(_forbidden(spec, config)):
        return Obstacle("Forbidden", "\n".join(forbidden))
    if faults := list(_faults(spec, full_template(spec.workers, config.workers))):
        return Obstacle("InvalidSpec", "\n".join(faults))
    return None


def _forbidden(spec: JobSpec, config: Config) -> Iterator[str]:
    policy, asked = config.policy, asked_template(spec.workers)
    for field, location in job_paths(spec):
        if location.scheme == "node" and root_of(location.path, policy.node_roots) is None:
            yield (
                f"spec.{field}: {location} is not under a folder that the chart lists in "
                f"policy.nodeRoots ({', '.join(policy.node_roots) or 'it lists none'})"
            )
    own = set(_grants_needed(asked, policy))
    for need in _grants_needed(controlled_template(asked, config.workers.template), policy):
        whose = (
            "" if need in own else ", since this template edits or uses that part of the chart's"
        )
        yield f"{_TEMPLATE}: {need}{whose}"
    yield from _unlisted(asked["spec"], config.workers.image, policy)
    mounted = (spec.code and spec.code.config_map, spec.workers.hadoop_config)
    for text in _strings([asked, spec.s3_secrets(), *(each.name for each in mounted if each)]):
        if text.startswith((IDENTITY_PREFIX, PLAN_PREFIX)):
            yield f"spec: {text} belongs to another job, and may not be used"


def _grants_needed(template: Json, policy: Policy) -> Iterator[str]:
    pod = template["spec"]
    for allowed, value, found in (
        (policy.allow_host_paths, "allowHostPaths", _host_paths(pod)),
        (policy.allow_host_namespaces, "allowHostNamespaces", _host_namespaces(pod)),
        (policy.allow_privilege, "allowPrivilege", _privileges(template)),
        (policy.allow_api_token, "allowApiToken", _api_tokens(pod)),
    ):
        if not allowed:
            yield from (f"{what} needs the chart's policy.{value}" for what in found)


def _host_paths(pod: Json) -> Iterator[str]:
    for volume in pod.get("volumes", []):
        for source in volume.keys() - _ALLOWED_VOLUMES - {"name"}:
            yield f"the {source} volume {volume['name']}"
    # A hostPath is read-only only in each mount of it, and the template can add mounts.
    for container in containers_of(pod):
        for mount in container.get("volumeMounts", []):
            if mount["name"].startswith(NODE_VOLUME_PREFIX) and not mount.get("readOnly"):
                yield f"a writable mount of {mount['name']} in container {container['name']}"


def _host_namespaces(pod: Json) -> Iterator[str]:
    yield from (field for field in ("hostNetwork", "hostPID", "hostIPC") if pod.get(field))
    for container in containers_of(pod):
        if any(port.get("hostPort") for port in container.get("ports", [])):
            yield f"hostPort in container {container['name']}"
        # The kubelet makes these calls, from the node's network.
        hooks = [container.get(f"{kind}Probe", {}) for kind in ("liveness", "readiness", "startup")]
        hooks += container.get("lifecycle", {}).values()
        if any(map(_names_a_host, hooks)):
            yield f"a host in a probe or hook of container {container['name']}"


def _names_a_host(hook: Any) -> bool:
    actions = hook.values() if isinstance(hook, dict) else ()
    return any(isinstance(action, dict) and action.get("host") for action in actions)


def _privileges(template: Json) -> Iterator[str]:
    pod = template["spec"]
    yield from (f"securityContext.{field}" for field in _loosened(pod))
    for container in containers_of(pod):
        for field in _loosened(container):
            yield f"securityContext.{field} in container {container['name']}"
    if pod.get("priorityClassName", "").startswith("system-"):
        yield f"priorityClassName {pod['priorityClassName']}"
    for name in template.get("metadata", {}).get("annotations", {}):
        if name.startswith("container.apparmor.security.beta.kubernetes.io/"):
            yield f"the annotation {name}"


def _loosened(owner: Json) -> list[str]:
    """The fields of a security context that Pod Security's `restricted` level would refuse."""
    context = owner.get("securityContext", {})
    capabilities, labels = context.get("capabilities", {}), context.get("seLinuxOptions", {})
    loose = {
        "privileged": context.get("privileged"),
        "allowPrivilegeEscalation": context.get("allowPrivilegeEscalation"),
        "runAsNonRoot": context.get("runAsNonRoot") is False,
        "runAsUser": context.get("runAsUser") == 0,
        "capabilities.add": set(capabilities.get("add", [])) - {"NET_BIND_SERVICE"},
        "capabilities.drop": "ALL" not in capabilities.get("drop", ["ALL"]),
        "procMount": context.get("procMount", "Default") != "Default",
        "seccompProfile": context.get("seccompProfile", {}).get("type") == "Unconfined",
        "appArmorProfile": context.get("appArmorProfile", {}).get("type") == "Unconfined",
        "seLinuxOptions": labels.keys() - {"level"},
        "windowsOptions": context.get("windowsOptions", {}).get("hostProcess"),
        "sysctls": context.get("sysctls"),
    }
    return [field for field, holds in loose.items() if holds]


def _api_tokens(pod: Json) -> Iterator[str]:
    if pod.get("automountServiceAccountToken"):
        yield "automountServiceAccountToken"
    for volume in pod.get("volumes", []):
        # Whatever its audience says, it may be one that the API server accepts.
        if any("serviceAccountToken" in s for s in volume.get("projected", {}).get("sources", [])):
            yield f"the serviceAccountToken in volume {volume['name']}"


def _unlisted(pod: Json, default_image: str, policy: Policy) -> Iterator[str]:
    for field in ("serviceAccountName", "serviceAccount"):
        if policy.service_accounts and field in pod and pod[field] not in policy.service_accounts:
            yield (
                f"{_TEMPLATE}: the service account {pod[field]} is not in the chart's "
                f"policy.serviceAccounts ({', '.join(policy.service_accounts)})"
            )
    images = [container.get("image") for container in containers_of(pod)]
    images += [volume.get("image", {}).get("reference") for volume in pod.get("volumes", [])]
    for image in filter(None, images if policy.images else []):
        if image != default_image and not any(fnmatchcase(image, p) for p in policy.images):
            yield (
                f"spec.workers: the image {image} is not in the chart's "
                f"policy.images ({', '.join(policy.images)})"
            )


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _faults(spec: JobSpec, template: Json) -> Iterator[str]:
    if template["spec"].get("nodeName"):
        yield f"{_TEMPLATE}: nodeName skips the scheduler; use nodeSelector"
    for field, written in spec.written_paths().items():
        if not written.scheme and not _lasts(written.path, template):
            yield (
                f"spec.{field}: {written} is inside the pod, and would be lost with it; use "
                f"pvc://CLAIM/{written.path.lstrip('~./')} or s3://, or mount lasting storage "
                "there in workers.template"
            )


def _lasts(path: str, template: Json) -> bool:
    if path.startswith("~"):  # Only the image knows where the home folder is.
        return False
    worker = worker_of(template)
    folder = PurePosixPath(posixpath.normpath(posixpath.join(worker.get("workingDir", "/"), path)))
    mounts = [m for m in worker.get("volumeMounts", []) if folder.is_relative_to(m["mountPath"])]
    if not mounts:
        return False
    mount = max(mounts, key=lambda each: len(each["mountPath"]))
    return not mount.get("readOnly") and any(
        volume["name"] == mount["name"] and volume.keys() - _EPHEMERAL_VOLUMES - {"name"}
        for volume in template["spec"].get("volumes", [])
    )
