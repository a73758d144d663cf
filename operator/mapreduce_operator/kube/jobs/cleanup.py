"""Removes the temporary files of a job that was deleted before it succeeded.

There is no finalizer, so a deletion never waits for the operator. The pod belongs to a batch Job,
whose deadline and TTL get rid of it even if the operator has gone.
"""

import asyncio
import logging
import time

from mapreduce.spec import Code, JobSpec, Workers
from mapreduce_operator.api.labels import WORKER_CONTAINER, shortened
from mapreduce_operator.kube.apiserver.client import ApiError
from mapreduce_operator.kube.apiserver.objects import BATCH_JOBS, Json
from mapreduce_operator.kube.cluster import Cluster
from mapreduce_operator.kube.locality.data_locality import DataLocality
from mapreduce_operator.kube.locality.pod_placement import Placement
from mapreduce_operator.kube.locality.volume_claims import read_claim
from mapreduce_operator.kube.podspec.policy import refusal
from mapreduce_operator.kube.podspec.template import full_template, worker_of
from mapreduce_operator.kube.podspec.worker_pod import PodBuilder, identity_of, literal

log = logging.getLogger(__name__)

_DEADLINE_SECONDS = 300
_KEPT_SECONDS = 10
_WAIT_FOR_WORKERS = 15


async def clean_up_after(cluster: Cluster, job: Json, spec: JobSpec) -> None:
    identity = identity_of(job)
    steps = spec.steps and [step.model_copy(update={"workers": None}) for step in spec.steps]
    spec = spec.model_copy(update={"steps": steps})
    if refusal(spec, identity.namespace, cluster.config):
        # A retry may have asked for a forbidden pod, after finished steps had left their files.
        plain = Workers(env=spec.workers.env, hadoop_config=spec.workers.hadoop_config)
        spec = spec.model_copy(update={"workers": plain})
        if refusal(spec, identity.namespace, cluster.config):
            return
    give_up = time.monotonic() + _WAIT_FOR_WORKERS
    while cluster.pods.owned_by(identity.namespace, identity.uid) and time.monotonic() < give_up:
        await asyncio.sleep(0.2)
    try:
        locality, output = DataLocality(), spec.locate(spec.output.path)
        if output.scheme == "pvc":
            claim = await read_claim(cluster.client, identity.namespace, output.authority)
            if claim is None:
                return
            locality = DataLocality(claims=[claim.name], output_claim=claim.name)
            if claim.on_one_node_at_a_time(written=True):
                locality.single_node_claims.append(claim.name)
        template = full_template(spec.workers, cluster.config.workers)
        await cluster.client.ensure(BATCH_JOBS, cleanup_job(job, spec, template, locality))
    except ApiError as error:
        log.warning(
            "the temporary files of %s/%s stay: %s", identity.namespace, identity.name, error
        )


def cleanup_job(job: Json, spec: JobSpec, template: Json, locality: DataLocality) -> Json:
    identity = identity_of(job)
    # The code's ConfigMap may have gone with the job, and its source may not fit in a variable.
    bare = spec.model_copy(update={"code": Code(inline=""), "workers": Workers()})
    builder = PodBuilder(job, bare, template, master="", identity_secret="")
    pod = builder.pod_template("cleanup", locality, Placement())
    worker = worker_of(pod)
    worker["args"] = [*worker.get("args", []), "--abandon"]
    worker["env"].append(literal("MAPREDUCE_SPEC", bare.model_dump_json(exclude_none=True)))
    # As native sidecars, they end when the clean-up does.
    pod["spec"]["initContainers"] = pod["spec"].get("initContainers", []) + [
        container | {"restartPolicy": "Always"}
        for container in pod["spec"]["containers"]
        if container["name"] != WORKER_CONTAINER
    ]
    pod["spec"]["containers"] = [worker]
    return {
        "metadata": {
            "name": f"{shortened(identity.name, 40)}-{identity.uid[:8]}-cleanup",
            "namespace": identity.namespace,
            "labels": pod["metadata"]["labels"],
        },
        "spec": {
            "activeDeadlineSeconds": _DEADLINE_SECONDS,
            "backoffLimit": 2,
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": pod,
        },
    }
