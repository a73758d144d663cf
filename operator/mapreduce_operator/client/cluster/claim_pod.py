"""A short-lived pod that mounts a claim, for a machine that cannot."""

import contextlib
import json
import time
from collections.abc import Iterator

from mapreduce.spec import Workers
from mapreduce_operator.api.labels import COPY_LABELS, COPY_START_SECONDS
from mapreduce_operator.client.cluster.archive import BUSY_FILE
from mapreduce_operator.client.cluster.connection import ClusterError, Connection
from mapreduce_operator.client.errors import CommandError
from mapreduce_operator.client.terminal import say
from mapreduce_operator.kube.apiserver.objects import CLAIMS, PODS, Json, Resource
from mapreduce_operator.kube.config import (
    CONFIG_VARIABLE,
    OPENSHIFT_API,
    WORKER_USER,
    WorkerDefaults,
)
from mapreduce_operator.kube.podspec.template import claim_source, full_template, worker_of

MOUNT = "/mapreduce-claim"
CONTAINER = "copy"
PLAIN_IMAGE = "python:3.12-slim"
# If this command is killed, the pod ends by itself, and the operator removes it.
_IDLE = f"import fcntl, time; time.sleep(60); fcntl.flock(open({BUSY_FILE!r}, 'w'), fcntl.LOCK_EX)"
_FROM_WORKERS = ("imagePullSecrets", "nodeSelector", "tolerations")
_CHART_LABEL = "app.kubernetes.io/name=mapreduce-operator"
_NO_IMAGE = ("ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")


def create_claim(connection: Connection, namespace: str, name: str, size: str) -> None:
    claim = {
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}},
    }
    if connection.get(CLAIMS, namespace, name) is None:
        connection.create(CLAIMS, claim)


@contextlib.contextmanager
def claim_pod(
    connection: Connection,
    namespace: str,
    claim: str,
    *,
    writable: bool,
    image: str | None,
    workers: Workers | None = None,
) -> Iterator[str]:
    """Gives the running pod's name. It runs as the same user as `workers` do."""
    found = connection.get(CLAIMS, namespace, claim)
    if found is None:
        advice = ": add --create SIZE to make it" if writable else ""
        raise CommandError(f"there is no claim named {claim} in namespace {namespace}{advice}")
    defaults = _worker_defaults(connection, namespace)
    user = {"runAsUser": WORKER_USER, "runAsGroup": WORKER_USER}
    if connection.has_api(OPENSHIFT_API):
        defaults, user = defaults.on_openshift(), {}
    template = full_template(workers or Workers(), defaults)
    body = pod_manifest(template, image or defaults.image, user, claim, writable)
    # Even a ReadOnlyMany disk is on one node while a pod there writes to it.
    shared = "ReadWriteMany" in found["spec"]["accessModes"]
    if node := not shared and _node_that_mounts(connection, namespace, claim):
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        body["spec"]["affinity"] = {"nodeAffinity": required}
    name = connection.call("POST", PODS, namespace, body=body)["metadata"]["name"]
    try:
        _wait_until_running(connection, namespace, name)
        yield name
    finally:
        with contextlib.suppress(ClusterError):
            connection.delete(PODS, namespace, name, gracePeriodSeconds=0)


def pod_manifest(template: Json, image: str, user: Json, claim: str, writable: bool) -> Json:
    """`user` applies unless the template names one, since a plain image would run as root."""
    like = template["spec"]
    asked = like["securityContext"] | worker_of(template)["securityContext"]
    identity = user | {
        key: asked[key]
        for key in ("runAsUser", "runAsGroup", "fsGroup", "fsGroupChangePolicy")
        if asked.get(key)
    }
    container = {
        "name": CONTAINER,
        "image": image,
        "command": ["python", "-c", _IDLE],
        "resources": {
            "requests": {"cpu": "10m", "memory": "32Mi"},
            "limits": {"cpu": "1", "memory": "256Mi"},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "claim", "mountPath": MOUNT, "readOnly": not writable}],
    }
    restricted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": identity | restricted,
        "containers": [container],
        "volumes": [{"name": "claim"} | claim_source(claim, writable=writable)],
    }
    return {
        "metadata": {"generateName": "mapreduce-copy-", "labels": COPY_LABELS},
        "spec": spec | {key: like[key] for key in _FROM_WORKERS if key in like},
    }


def _worker_defaults(connection: Connection, namespace: str) -> WorkerDefaults:
    """The chart's, whose image the nodes already have, if this user may read them."""
    with contextlib.suppress(ClusterError):
        for config in _installations(connection):
            if not config["namespaces"] or namespace in config["namespaces"]:
                workers = config["workers"]
                return WorkerDefaults(image=workers["image"], template=workers["template"])
    security = {"fsGroup": WORKER_USER, "fsGroupChangePolicy": "OnRootMismatch"}
    return WorkerDefaults(image=PLAIN_IMAGE, template={"spec": {"securityContext": security}})


def _installations(connection: Connection) -> Iterator[Json]:
    """The settings of each release of the chart."""

    def labelled(api: str, plural: str) -> Iterator[Json]:
        return connection.each(Resource(api, plural), "", labelSelector=_CHART_LABEL)

    # Any team can put the label on a Deployment. Only a release has a ClusterRole named for it.
    roles = labelled("rbac.authorization.k8s.io", "clusterroles")
    releases = {role["metadata"]["name"] for role in roles}
    for found in labelled("apps", "deployments"):
        if "{namespace}:{name}".format_map(found["metadata"]) in releases:
            for variable in found["spec"]["template"]["spec"]["containers"][0].get("env", []):
                if variable["name"] == CONFIG_VARIABLE:
                    yield json.loads(variable["value"].replace("$$", "$"))


def _node_that_mounts(connection: Connection, namespace: str, claim: str) -> str | None:
    pods = connection.each(PODS, namespace, fieldSelector="status.phase=Running")
    for pod in pods:
        sources = (each.get("persistentVolumeClaim", {}) for each in pod["spec"].get("volumes", []))
        if any(source.get("claimName") == claim for source in sources):
            return str(pod["spec"]["nodeName"])
    return None


def _wait_until_running(connection: Connection, namespace: str, name: str) -> None:
    began, said = time.monotonic(), ""
    while (status := connection.call("GET", PODS, namespace, name)["status"])["phase"] != "Running":
        waiting = (status.get("containerStatuses") or [{}])[0].get("state", {}).get("waiting", {})
        causes = [waiting, status, *status.get("conditions", [])]
        cause = next(filter(None, (each.get("message") for each in causes)), status["phase"])
        if waiting and not waiting.get("message"):
            cause = waiting.get("reason", cause)
        waited = time.monotonic() - began
        if waiting.get("reason") in _NO_IMAGE:
            raise CommandError(f"{cause}\nName an image that has Python with --image.")
        if status["phase"] != "Pending" or waited > COPY_START_SECONDS:
            raise CommandError(f"the pod that mounts the claim does not run: {cause}")
        if waited > 10 and cause != said:
            say(f"waiting for a pod to mount the claim: {(said := cause)}")
        time.sleep(0.2)
