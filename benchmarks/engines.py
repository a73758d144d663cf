"""The command with which each engine runs a workload."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

from benchmarks import suites
from benchmarks.environments import (
    HERE,
    MAPREDUCE,
    daft_python,
    peer_variables,
    peers_python,
    script_variables,
    variables,
)
from benchmarks.peers.arguments import CORES
from benchmarks.results import Case
from benchmarks.workloads import BUILTINS, STREAMING, WORKLOADS, Workload

JOBS = HERE / "jobs"
BATCH_ROWS = 65_536
PEER_MODULES = {
    suites.RDD: "spark_rdd",
    suites.DATAFRAME: "spark_dataframe",
    suites.DASK: "dask_bag",
    suites.RAY: "ray_data",
    suites.DUCKDB: "duckdb_sql",
}


def _script(name: str) -> str:
    return shlex.join([sys.executable, str(JOBS / name)]) if name.endswith(".py") else name


def _functions(workload: Workload) -> dict[str, str]:
    roles = {"mapper": workload.mapper, "combiner": workload.combiner, "reducer": workload.reducer}
    return {role: name for role, name in roles.items() if name}


def job_spec(case: Case, source: Path | str, output: Path | str) -> dict[str, Any]:
    """Only what the workload calls for. Everything else is the default."""
    workload = WORKLOADS[case.workload]
    step: dict[str, Any] = {}
    spec: dict[str, Any] = {"inputs": [{"path": str(source)}], "output": {"path": str(output)}}
    for role, name in _functions(workload).items():
        if case.workload in STREAMING:
            step[role] = {"command": _script(name)}
        else:
            step[role] = {"builtin" if name in BUILTINS else "function": name}
            code = "batches.py" if case.engine == suites.BATCHES else "records.py"
            spec["code"] = {"inline": (JOBS / code).read_text()}
    if case.engine == suites.BATCHES:
        step["mapper"]["batchSize"] = BATCH_ROWS
    if workload.order == "total":
        step["partitioner"] = {"builtin": "range"}
    if workload.output != "text":
        spec["output"]["format"] = workload.output
    if workload.partitions:
        step["partitions"] = workload.partitions
    if workload.split_size:
        spec["inputs"][0]["splitSize"] = workload.split_size
    return spec | {"steps": [step]}


def manifest(name: str, spec: dict[str, Any]) -> str:
    resource = {"apiVersion": "mapreduce.dev/v1", "kind": "MapReduceJob"}
    return json.dumps(resource | {"metadata": {"name": name}, "spec": spec})


def mapreduce_run(spec: dict[str, Any], scratch: Path) -> list[str]:
    (scratch / "job.yaml").write_text(manifest("benchmark", spec))
    return [MAPREDUCE, "run", str(scratch / "job.yaml")]


def _hadoop(workload: Workload, source: Path, output: Path, scratch: Path) -> list[str]:
    from tests.support.hadoop import classpath

    properties = {
        "mapreduce.local.map.tasks.maximum": CORES,
        "mapreduce.local.reduce.tasks.maximum": CORES,
        "mapreduce.client.completion.pollinterval": 50,
        "mapreduce.client.progressmonitor.pollinterval": 50,
        "mapreduce.task.io.sort.mb": 256,
        "mapreduce.job.reduces": workload.partitions,
        "mapreduce.jobtracker.staging.root.dir": scratch / "staging",
        "hadoop.tmp.dir": scratch / "hadoop",
    }
    command = ["java", "-cp", classpath(), "org.apache.hadoop.streaming.HadoopStreaming"]
    for name, value in properties.items():
        command += ["-D", f"{name}={value}"]
    for role, name in _functions(workload).items():
        command += [f"-{role}", _script(name)]
    return [*command, "-input", str(source), "-output", str(output)]


def command_for(
    case: Case, source: Path, output: Path, scratch: Path
) -> tuple[list[str], dict[str, str]]:
    """The command and its environment."""
    arguments = [case.workload, str(source), str(output)]
    if module := PEER_MODULES.get(case.engine):
        program = [peers_python(), "-m", f"benchmarks.peers.{module}"]
        return [*program, *arguments], peer_variables(scratch)
    if case.engine == suites.DAFT:
        program = [daft_python(), "-m", "benchmarks.peers.daft_frames"]
        return [*program, *arguments], script_variables(scratch)
    if case.engine == suites.PLAIN:
        return [sys.executable, "-m", "benchmarks.plain", *arguments], script_variables(scratch)
    if case.engine in (suites.FLOOR, suites.BATCH_FLOOR):
        floor = [sys.executable, "-m", "benchmarks.floor", case.workload, str(source)]
        rows = [str(BATCH_ROWS)] if case.engine == suites.BATCH_FLOOR else []
        return [*floor, str(case.workers or CORES), *rows], script_variables(scratch)
    if case.engine == suites.DISK:
        copy = 'cat "$1"/* > "$2" && sync "$2"'
        return ["sh", "-c", copy, "sh", str(source), str(output)], variables(scratch)
    if case.engine == suites.PIPELINE:
        script = JOBS / WORKLOADS[case.workload].pipeline
        return [sys.executable, str(script), str(source), str(output)], variables(scratch)
    if case.engine == suites.HADOOP:
        return _hadoop(WORKLOADS[case.workload], source, output, scratch), variables(scratch)
    workers = ["--workers", str(case.workers)] if case.workers else []
    return [*mapreduce_run(job_spec(case, source, output), scratch), *workers], variables(scratch)
