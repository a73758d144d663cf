"""The manifest of a worker pod."""

import hashlib
from dataclasses import dataclass

import msgspec

from mapreduce.protocol import settings
from mapreduce.protocol.s3_access import s3_accesses
from mapreduce.protocol.work import JobIdentity
from mapreduce.spec import JobSpec, Scratch
from mapreduce_operator.api.labels import (
    JOB_LABEL,
    JOB_UID_LABEL,
    WORKER_LABEL,
    kueue_labels,
    shortened,
)
from mapreduce_operator.kube.apiserver.objects import Json, owned_by
from mapreduce_operator.kube.certificates import SECRET_KEY
from mapreduce_operator.kube.config import WORKER_PORT
from mapreduce_operator.kube.locality.data_locality import DataLocality
from mapreduce_operator.kube.locality.pod_placement import Placement
from mapreduce_operator.kube.podspec.affinity import affinity, claim_label, spread
from mapreduce_operator.kube.podspec.template import (
    amount,
    claim_source,
    overlay,
    with_worker,
    worker_of,
)

PLACEMENT_ANNOTATION = "mapreduce.dev/spot"
NODE_VOLUME_PREFIX = "mapreduce-node-"
"""How the names of the volumes for `node://` begin."""


def identity_of(job: Json) -> JobIdentity:
    return JobIdentity(*(job["metadata"][key] for key in ("namespace", "name", "uid")))


def literal(name: str, value: str) -> Json:
    """An environment variable in which the kubelet expands no `$(NAME)`."""
    return {"name": name, "value": value.replace("$", "$$")}


class _Volumes:
    def __init__(self) -> None:
        self.volumes: list[Json] = []
        self.mounts: list[Json] = []

    def mount(self, folder: str, source: Json, *, writable: bool = False) -> str:
        name = f"mapreduce-{folder.partition('/')[0]}"
        if "/" in folder:
            name += f"-{hashlib.sha256(folder.encode()).hexdigest()[:8]}"
        path = f"/mapreduce/{folder}"
        self.volumes.append({"name": name} | source)
        self.mounts.append({"name": name, "mountPath": path, "readOnly": not writable})
        return path


@dataclass(frozen=True)
class PodBuilder:
    job: Json
    spec: JobSpec
    template: Json
    master: str
    identity_secret: str
    """Empty for a pod that talks to no one."""

    def worker(self, name: str, locality: DataLocality, placement: Placement, count: int) -> Json:
        """`count` is how many workers the job has."""
        job = identity_of(self.job)
        metadata = {
            "name": f"{shortened(job.name, 40)}-{job.uid[:8]}-{name}",
            "namespace": job.namespace,
            "labels": {JOB_UID_LABEL: job.uid, WORKER_LABEL: name},
            "annotations": {PLACEMENT_ANNOTATION: msgspec.json.encode(placement).decode()},
            "ownerReferences": owned_by(self.job),
        }
        pod: Json = overlay(self.pod_template(name, locality, placement), {"metadata": metadata})
        if not (placement.node or placement.preferred or locality.single_node_claims):
            pod["spec"].setdefault("topologySpreadConstraints", [spread(job.uid, count)])
        return pod

    def pod_template(self, name: str, locality: DataLocality, placement: Placement) -> Json:
        job, volumes = identity_of(self.job), _Volumes()
        worker_settings = self._settings(name, locality, placement.node, volumes)
        env = [
            literal(settings.SETTINGS_VARIABLE, msgspec.json.encode(worker_settings).decode()),
            literal("PYTHONHASHSEED", "0"),
            _from_pod(settings.NODE_VARIABLE, "spec.nodeName"),
            _from_pod(settings.ADDRESS_VARIABLE, "status.podIP"),
        ]
        if self.identity_secret:
            source = {"secretKeyRef": {"name": self.identity_secret, "key": SECRET_KEY}}
            env.append({"name": settings.SECRET_VARIABLE, "valueFrom": source})
        if site := self.spec.workers.hadoop_config:
            folder = volumes.mount("hadoop", {"configMap": {"name": site.name}})
            env.append(literal("HADOOP_CONF_DIR", folder))
        labels = {JOB_LABEL: shortened(job.name)} | {
            claim_label(claim): "mounted" for claim in locality.single_node_claims
        }
        labels |= kueue_labels(self.job)
        ours = with_worker(
            {"env": env, "volumeMounts": volumes.mounts},
            # A restarted container would come back under a name that the master has given up on.
            restartPolicy="Never",
            volumes=volumes.volumes,
            affinity=affinity(self.template["spec"], placement, locality.single_node_claims),
        )
        template: Json = overlay(self.template, ours | {"metadata": {"labels": labels}})
        return template

    def _settings(
        self, name: str, locality: DataLocality, node: str | None, volumes: _Volumes
    ) -> settings.WorkerSettings:
        claims = {
            claim: volumes.mount(
                f"claims/{claim}",
                claim_source(claim, writable=locality.is_written(claim)),
                writable=locality.is_written(claim),
            )
            for claim in locality.claims_on(node)
        }
        # The whole root, not the input's folder: the kubelet would follow a link out of the root.
        roots = {
            root: volumes.mount(f"node/{index}", {"hostPath": {"path": root, "type": "Directory"}})
            for index, root in enumerate(locality.roots_on(node))
        }
        code = tls = ""
        if self.spec.code and self.spec.code.config_map:
            code = volumes.mount("code", {"configMap": {"name": self.spec.code.config_map.name}})
        if self.identity_secret:
            tls = volumes.mount("tls", {"secret": {"secretName": self.identity_secret}})
        secrets = {
            secret: volumes.mount(f"s3/{secret}", {"secret": {"secretName": secret}})
            for secret in self.spec.s3_secrets()
        }
        worker, s3 = worker_of(self.template), s3_accesses(self.spec, secrets)
        return settings.WorkerSettings(
            job=identity_of(self.job),
            worker=name,
            master=self.master,
            scratch=volumes.mount("scratch", _scratch(self.spec.workers.scratch), writable=True),
            mounts=settings.Mounts(worker.get("workingDir", "/"), claims, roots, code, s3),
            slots=self.spec.workers.slots,
            writes_output=locality.output_node in (None, node),
            port=0 if self.template["spec"].get("hostNetwork") else WORKER_PORT,
            tls_folder=tls,
            cores=amount(worker, "limits", "cpu") or amount(worker, "requests", "cpu"),
            grace_seconds=self.template["spec"]["terminationGracePeriodSeconds"],
        )


def _from_pod(name: str, field: str) -> Json:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}


def _scratch(scratch: Scratch | None) -> Json:
    size = str(scratch.size) if scratch and scratch.size else None
    if not (scratch and scratch.storage_class_name):
        return {"emptyDir": {"sizeLimit": size}}
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": scratch.storage_class_name,
        "resources": {"requests": {"storage": size or "10Gi"}},
    }
    return {"ephemeral": {"volumeClaimTemplate": {"spec": claim}}}
