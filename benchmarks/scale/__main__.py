"""Takes the real master through a job of the paper's size: python -m benchmarks.scale

A tenth of the workers die a quarter of the way through the maps, and one map attempt in a thousand
fails. When the maps are nearly done, and the status is at its largest, a new master takes over.
"""

import argparse
import asyncio
import gc
import json
import resource
import subprocess
import time
from typing import Any

from benchmarks.scale.connections import serve_connections
from benchmarks.scale.simulated_job import SimulatedJob
from benchmarks.scale.simulation import Simulation
from mapreduce_operator.api.status import JobStatus


def _through_api_server(context: str, job: dict[str, Any]) -> dict[str, Any]:
    def kubectl(body: dict[str, Any], *arguments: str) -> Any:
        command = ["kubectl", "--context", context, *arguments, "--filename=-"]
        return subprocess.run(
            command, input=json.dumps(body).encode(), stdout=subprocess.PIPE, check=True
        ).stdout

    created = json.loads(kubectl(job, "create", "--output=json"))
    try:
        kubectl(created | {"status": job["status"]}, "replace", "--subresource=status")
        listed = json.loads(kubectl(job, "get", "--output=json", "--show-managed-fields"))
        stored: dict[str, Any] = listed["items"][0]
        return stored
    finally:
        kubectl(job, "delete")


def simulate(job: SimulatedJob, context: str | None = None) -> dict[str, float]:
    simulation = Simulation(job)

    def maps_done() -> int:
        stage = simulation.master.job.stage
        return stage.maps.completed if stage else 0

    simulation.run_until(lambda: maps_done() >= job.maps // 4)
    simulation.replace_workers(job.workers // 10)
    simulation.run_until(lambda: maps_done() >= job.maps * 0.98)
    snapshot = simulation.store()
    stored = {
        "apiVersion": "mapreduce.dev/v1",
        "kind": "MapReduceJob",
        "metadata": {"name": f"scale-{int(time.time())}"},
        "spec": job.spec.to_manifest(),
        "status": snapshot.status.to_manifest(),
    }
    stored = _through_api_server(context, stored) if context else stored
    stage, started = simulation.master.job.stage, simulation.maps_started
    seconds = simulation.master_seconds
    assert stage is not None
    idle = stage.maps.idle
    del stage, simulation.master
    gc.collect()
    simulation.start_master(JobStatus.model_validate(stored["status"]), snapshot.plans)
    resuming = simulation.master_seconds - seconds
    simulation.run_until(lambda: simulation.master.finished)
    counters = simulation.status.counters
    if (counters.get("maps"), counters.get("reduces")) != (job.maps, job.partitions):
        raise RuntimeError(f"the job went wrong: {simulation.status.message}")
    return {
        "completions a second": simulation.completions / (simulation.master_seconds - resuming),
        "longest event, s": simulation.longest_event,
        "resource, KiB": len(json.dumps(stored, separators=(",", ":"))) / 1024,
        "resuming, s": resuming,
        "maps idle at the takeover": idle,
        "maps started after it": simulation.maps_started - started,
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--maps", type=int, default=200_000)
    parser.add_argument("--partitions", type=int, default=5000)
    parser.add_argument("--workers", type=int, default=2000)
    parser.add_argument("--connections", type=int, default=200, help="0 leaves gRPC out")
    parser.add_argument("--context", help="store the job on this cluster: the CRD, no operator")
    options = parser.parse_args()
    figures = simulate(
        SimulatedJob(options.maps, options.partitions, options.workers), options.context
    )
    figures["peak memory, MiB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if options.connections:
        job = SimulatedJob(options.maps // 4, options.partitions // 4, options.connections)
        rate, cost = asyncio.run(serve_connections(job))
        figures |= {"over gRPC, completions a second": rate, "over gRPC, ms for each": cost * 1000}
    for name, value in figures.items():
        print(f"{name:35}{value:12,.2f}")


if __name__ == "__main__":
    main()
