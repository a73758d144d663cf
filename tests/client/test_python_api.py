"""`mapreduce_operator.run`."""

import asyncio
import pickle

import pytest

import mapreduce_operator
from mapreduce_operator import JobFailed, JobSpec, ManifestError, MapReduceJob

CODE = """
    from mapreduce import task

    def mapper(_, line):
        task.count("letters", len(line))
        yield line, 12 // int(task.params["divisor"])
"""


@pytest.fixture(autouse=True)
def _in_the_jobs_folder(jobs, monkeypatch):
    jobs.write({"in/a.txt": "tide\n"})
    monkeypatch.chdir(jobs.folder)


@pytest.mark.parametrize("form", ["path", "dict", "job", "spec"])
def test_it_takes_a_manifest_or_the_models(jobs, write_job, form):
    manifest = jobs.manifest(CODE)
    job = {
        "path": write_job(CODE),
        "dict": manifest,
        "job": MapReduceJob.from_manifest(manifest),
        "spec": JobSpec.model_validate(manifest["spec"]),
    }[form]

    status = mapreduce_operator.run(job, params={"divisor": "4"}, sequential=True)

    assert (status.phase, status.counters) == ("Succeeded", {"letters": 4})
    assert (jobs.folder / "out/part-00000").read_text() == "tide\t3\n"


def test_it_runs_workers_quietly_inside_an_event_loop_as_in_a_notebook(jobs, capfd):
    manifest = jobs.manifest(CODE, inputs=[{"path": "pvc://books"}], params={"divisor": "1"})

    async def cell():
        return mapreduce_operator.run(manifest, volumes={"books": "in"}, workers=1)

    assert asyncio.run(cell()).counters == {"letters": 4}
    assert capfd.readouterr() == ("", "")


def test_a_failed_job_raises_with_its_status(jobs):
    with pytest.raises(JobFailed, match="ZeroDivisionError") as raised:
        mapreduce_operator.run(jobs.manifest(CODE), params={"divisor": "0"}, sequential=True)

    # Schedulers such as Airflow send exceptions between processes.
    assert pickle.loads(pickle.dumps(raised.value)).status.failures[0].tasks == ["s0-map-00000"]


def test_a_wrong_manifest_raises_before_anything_runs(jobs):
    with pytest.raises(ManifestError, match=r"spec\.partitions"):
        mapreduce_operator.run(jobs.manifest(CODE, partitions=0))
