import pytest

from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from tests.support.waiting import wait_until

CODE = """
    import atexit, os
    MODE = os.environ.get("MODE")

    def mapper(key, line):
        atexit.register(lambda: open(os.environ["HOOKS"], "a").write(f"{MODE} "))
        if MODE == "broken":
            raise ValueError("out of luck")
        yield None, f"{line} {MODE}:{os.getpid()}"
"""


def steps(*modes):
    return [
        {"mapper": {"function": "mapper"}}
        | ({"workers": {"count": 1, "env": [{"name": "MODE", "value": mode}]}} if mode else {})
        for mode in modes
    ]


def job_workers(jobs):
    variables = {"MODE": "job", "HOOKS": str(jobs.folder / "hooks")}
    return {"env": [{"name": name, "value": value} for name, value in variables.items()]}


@pytest.mark.parametrize("processes", [0, 1])
def test_steps_get_their_own_workers_and_share_them_when_equal(jobs, processes):
    jobs.write({"in/a": "a\n"})
    spec = {"steps": steps(None, "gpu", "gpu", None), "workers": job_workers(jobs)}
    result = jobs.run(CODE, processes=processes, **spec).succeeded()
    modes, pids = zip(*(word.split(":") for word in result.lines[0].split()[1:]), strict=True)
    assert modes == ("job", "gpu", "gpu", "job")
    assert (jobs.folder / "hooks").read_text() == "job gpu gpu job "
    assert result.status.workers.lost == 0
    if processes:
        assert pids[1] == pids[2] and len(set(pids)) == 3


def test_a_killed_run_resumes_on_the_steps_own_workers(jobs):
    jobs.write({"in/a": "a\n"})
    waiting = f"""
    import time
    def waits(key, line):
        while not os.path.exists("{jobs.folder}/go"):
            time.sleep(0.05)
        yield from mapper(key, line)
    """
    spec = {"steps": steps(None, "gpu"), "workers": job_workers(jobs)}
    spec["steps"][1]["mapper"] = {"function": "waits"}
    killed = jobs.start(CODE + waiting, processes=1, **spec)
    wait_until(lambda: killed.status.message == "mapping step-2", "the second step")
    killed.process.kill()
    killed.process.wait()
    jobs.write({"go": ""})
    result = jobs.start(CODE + waiting, processes=1, **spec).wait().succeeded()
    assert "resuming the last run" in result.log
    assert (jobs.folder / "hooks").read_text() == "job gpu "
    assert result.status.workers.lost == 0


def test_a_retry_runs_a_step_again_for_its_variables_but_not_for_its_size(jobs):
    def run(steps, retry):
        job = MapReduceJob.from_manifest(
            jobs.manifest(CODE, steps=steps, workers=job_workers(jobs))
        )
        return run_request(
            LocalRequest(job, jobs.folder, sequential=True, retry=retry), RunListener()
        )

    jobs.write({"in/a": "a\n"})
    assert run(steps("one", "two", "broken"), retry=False).status.phase == "Failed"
    mended = steps("one", "other", "three")
    mended[0]["workers"]["scratch"] = {"size": "1Gi"}
    status = run(mended, retry=True).status
    (warning,) = (each.message for each in status.conditions if each.type == "Warning")
    assert warning == "step-2 runs again: the step's `workers.env` changed"
    assert status.phase == "Succeeded"


@pytest.mark.parametrize(
    ("workers", "named"),
    [
        ({"image": "other"}, "image"),
        ({"hadoopConfig": {"name": "site"}}, "hadoopConfig"),
        ({"template": {"spec": {"containers": [{"name": "worker", "image": "other"}]}}}, "image"),
        ({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"key": "a"}}}]}, "env A"),
    ],
)
def test_what_cannot_differ_is_refused_by_name(jobs, workers, named):
    with pytest.raises(ManifestError, match=rf"steps\[0\].workers: .*{named}.* cannot differ"):
        jobs.run(steps=[{"workers": workers}])
