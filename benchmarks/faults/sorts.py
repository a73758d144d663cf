"""The paced sort with eight workers on this machine, clean and under each fault."""

import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mapreduce_operator.api.status import JobStatus

WORKERS, TASKS_PER_WORKER, RECORDS_PER_TASK = 8, 20, 50
TASKS = WORKERS * TASKS_PER_WORKER
RECORD_BYTES, KEY_BYTES = 100, 10


@dataclass(frozen=True)
class Experiment:
    name: str
    fatal_map: int = TASKS
    """One worker dies when it is given this map task or a later one."""
    slowdown: int = 1
    backups: bool = True


EXPERIMENTS = [
    Experiment("clean"),
    Experiment("killed", fatal_map=TASKS // 2),
    Experiment("slow", slowdown=10),
    Experiment("slow-no-backups", slowdown=10, backups=False),
]


def run_all(folder: Path, task_seconds: float) -> dict[str, tuple[float, JobStatus]]:
    """They run side by side, and so on an equally busy machine."""
    (folder / "input").write_bytes(b"".join(records()))
    with ThreadPoolExecutor(len(EXPERIMENTS)) as pool:
        runs = {each.name: pool.submit(_run, each, folder, task_seconds) for each in EXPERIMENTS}
    results = {name: run.result() for name, run in runs.items()}
    for name in results:
        parts = sorted((folder / name).glob("part-*"))
        if b"".join(map(Path.read_bytes, parts)) != b"".join(sorted(records())):
            raise RuntimeError(f"the output of the {name} run is wrong")
    return results


def records() -> list[bytes]:
    draw = random.Random(0).randbytes
    return [draw(RECORD_BYTES) for _ in range(TASKS * RECORDS_PER_TASK)]


def sort_spec(
    experiment: Experiment, task_seconds: float, source: str, output: str
) -> dict[str, Any]:
    sizes = {"recordSize": RECORD_BYTES, "keySize": KEY_BYTES}
    split = {"splitSize": RECORD_BYTES * RECORDS_PER_TASK}
    functions = {role: {"function": role} for role in ("mapper", "reducer")}
    return {
        "code": {"inline": Path(__file__).with_name("paced_sort.py").read_text()},
        "params": {
            "pause": str(task_seconds / RECORDS_PER_TASK),
            "slowdown": str(experiment.slowdown),
            "fatal-map": str(experiment.fatal_map),
        },
        "inputs": [{"path": source, "format": "fixed"} | sizes | split],
        "steps": [functions | {"partitioner": {"builtin": "range"}, "partitions": TASKS}],
        "output": {"path": output, "format": "raw"},
        "faults": {"backupTasks": experiment.backups},
    }


def _run(experiment: Experiment, folder: Path, task_seconds: float) -> tuple[float, JobStatus]:
    spec = sort_spec(experiment, task_seconds, "input", experiment.name)
    header = {"apiVersion": "mapreduce.dev/v1", "kind": "MapReduceJob"}
    manifest = folder / f"{experiment.name}.json"
    manifest.write_text(json.dumps(header | {"metadata": {"name": experiment.name}, "spec": spec}))
    command = [sys.executable, "-m", "mapreduce_operator.cli", "run", str(manifest), "-o", "json"]
    start = time.perf_counter()
    done = subprocess.run([*command, "--workers", str(WORKERS)], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"the {experiment.name} run failed:\n{done.stderr}")
    return seconds, JobStatus.model_validate(json.loads(done.stdout)["status"])
