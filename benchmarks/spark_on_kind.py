"""Times sort and word count on kind, from submission to result, beside PySpark on Kubernetes.

Each engine has two pods with the same requests and limit, and Spark has its driver's pod as well.
Spark and Java are on the shared volume, so both engines run one image, which the nodes have.
"""

import argparse
import json
import os
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

from benchmarks import datasets, outputs
from benchmarks.engines import job_spec, manifest
from benchmarks.environments import CACHE, HERE, ROOT, peers_python
from benchmarks.results import Case
from benchmarks.suites import OURS, RDD
from benchmarks.workloads import WORKLOADS
from tests.support.kind.cluster import Cluster
from tests.support.kind.image import IMAGE
from tests.support.kind.space import Space, resource

PODS, TARGET = 2, 4
RESOURCES = {"requests": {"cpu": "1", "memory": "3Gi"}, "limits": {"memory": "3Gi"}}
EXECUTOR = """exec /data/java/bin/java -Xmx$SPARK_EXECUTOR_MEMORY -cp '/data/pyspark/jars/*' \
$(env | sed -n 's/^SPARK_JAVA_OPT_[0-9]*=//p') \
org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend --driver-url $SPARK_DRIVER_URL \
--executor-id $SPARK_EXECUTOR_ID --cores $SPARK_EXECUTOR_CORES --app-id $SPARK_APPLICATION_ID \
--hostname $SPARK_EXECUTOR_POD_IP --podName $SPARK_EXECUTOR_POD_NAME \
--resourceProfileId $SPARK_RESOURCE_PROFILE_ID"""


def _pod(script: str) -> dict[str, Any]:
    variables = {"JAVA_HOME": "/data/java", "SPARK_HOME": "/data/pyspark"}
    variables["PYTHONPATH"] = "/data:/data/py4j.zip"
    container = {
        "name": "spark",
        "image": IMAGE,
        "command": ["bash", "-c", script],
        "env": [{"name": name, "value": value} for name, value in variables.items()],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    return {"spec": {"restartPolicy": "Never", "containers": [container], "volumes": [volume]}}


def _install_spark(space: Space) -> None:
    [pyspark] = Path(peers_python()).parents[1].glob("lib/*/site-packages/pyspark")
    java = Path(shutil.which("java") or "java").resolve().parents[1]
    for name, source in {"pyspark": pyspark, "java": java, "benchmarks": HERE}.items():
        unused = shutil.ignore_patterns("jmods", "src.zip", "docs")
        shutil.copytree(source, space.folder / name, ignore=unused)
    shutil.copy(next(pyspark.glob("python/lib/py4j*.zip")), space.folder / "py4j.zip")
    (space.folder / "executor.json").write_text(json.dumps(resource("Pod", "x") | _pod(EXECUTOR)))
    account = f"--serviceaccount={space.name}:default"
    space.kubectl("create", "rolebinding", "spark", "--clusterrole=edit", account)


def _spark_job(space: Space, name: str, workload: str) -> str:
    settings = {
        "spark.master": "k8s://https://kubernetes.default.svc",
        "spark.kubernetes.namespace": space.name,
        "spark.kubernetes.container.image": IMAGE,
        "spark.kubernetes.executor.podTemplateFile": "/data/executor.json",
        "spark.executor.instances": str(PODS),
        # Together, the memory of one of our pods.
        "spark.executor.memory": "2g",
        "spark.executor.memoryOverhead": "1g",
    }
    script = f"SPARK_LOCAL_HOSTNAME=$(hostname -i) SPARK_SETTINGS='{json.dumps(settings)}' "
    script += f"python -m benchmarks.peers.spark_rdd {workload} /data/{workload} /data/{name}"
    spec = {"backoffLimit": 0, "template": _pod(script)}
    return json.dumps(resource("Job", name, "batch/v1", spec=spec))


def _our_job(name: str, workload: str) -> str:
    spec = job_spec(Case(OURS, workload), f"pvc://data/{workload}", f"pvc://data/{name}")
    return manifest(name, spec | {"workers": {"count": PODS, "resources": RESOURCES}})


def _seconds(space: Space, job: str) -> float:
    start = time.perf_counter()
    space.kubectl("apply", "-f-", stdin=job)
    space.kubectl("wait", "--for=condition=Complete", "--timeout=280s", "-f-", stdin=job)
    seconds = time.perf_counter() - start
    space.kubectl("delete", "--cascade=foreground", "-f-", stdin=job)
    return seconds


def _compare(space: Space, workload: str, scale: float, rounds: int) -> str:
    source = datasets.prepare(WORKLOADS[workload].dataset, scale, CACHE)
    shutil.copytree(source, space.folder / workload)
    times: dict[str, list[float]] = {OURS: [], RDD: []}
    digests = set()
    for number, engine in enumerate([OURS, RDD] * rounds):
        name = f"{workload}-{number}"
        job = _our_job(name, workload) if engine == OURS else _spark_job(space, name, workload)
        os.sync()
        times[engine].append(_seconds(space, job))
        digests.add(outputs.check(WORKLOADS[workload], source, space.folder / name))
    if len(digests) > 1:
        raise outputs.WrongOutputError(f"{workload}: the outputs differ: {digests}")
    ours, spark = map(statistics.median, times.values())
    return f"| {workload} | {ours:.1f} | {spark:.1f} | {spark / ours:.1f} | {TARGET} |"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.spark_on_kind", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="runs of each job (default: 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' size")
    options = parser.parse_args()
    space = Space(
        Cluster.standing(os.environ.get("MAPREDUCE_KIND", ROOT / ".kind")), restricted=False
    )
    try:
        _install_spark(space)
        print(f"| Job | {OURS} | {RDD} | Times as fast | At least |\n|---|---|---|---|---|")
        for workload in ("wordcount", "sort"):
            print(_compare(space, workload, options.scale, options.rounds), flush=True)
    finally:
        space.delete()
        shutil.rmtree(space.folder, ignore_errors=True)


if __name__ == "__main__":
    main()
