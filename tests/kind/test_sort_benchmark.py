"""The benchmark's largest sort, under a memory limit that the kernel enforces."""

import shutil

import pytest

from benchmarks import datasets, outputs
from benchmarks.engines import job_spec
from benchmarks.results import Case
from benchmarks.suites import OURS
from benchmarks.targets import WORKER_MIB
from benchmarks.workloads import WORKLOADS


@pytest.mark.soak
def test_five_gigabytes_pass_the_sort_benchmarks_checks(space):
    sort, limit = WORKLOADS["sort"], f"{WORKER_MIB}Mi"
    try:
        source = datasets.prepare(sort.dataset, 10, space.folder)
        spec = job_spec(Case(OURS, "sort"), f"pvc://data/{source.name}", "pvc://data/sorted")
        resources = {"requests": {"cpu": "20m"}, "limits": {"memory": limit}}
        job = space.start(**spec, workers={"count": 2, "resources": resources})
        job.until(lambda status: status.workers.ready == 2, "both workers")
        workers = [pod["spec"]["containers"][0] for pod in job.pods()]
        assert [worker["resources"]["limits"]["memory"] for worker in workers] == [limit, limit]

        status = space.await_ends(timeout=1200)[job.name]
        assert (status.phase, status.failures) == ("Succeeded", [])
        assert status.statistics.input_bytes == 5 * 10**9
        assert outputs.check(sort, source, job.output).startswith("50000000 lines")
    finally:
        shutil.rmtree(space.folder, ignore_errors=True)
