"""Suspending, scaling, expiring, retrying and deleting."""

from tests.support.kind.cues import MAPS, CuedJob
from tests.support.kind.space import condition, eventually

ONE = {"count": 1}
TWO_STEPS = """
def first(_, line):
    with open("/mapreduce/claims/data/first-ran", "a") as runs:
        runs.write("once")
    yield line, 1

def second(word, count):
    yield word, count / ZERO
"""


def test_suspending_frees_the_pods_and_keeps_finished_output(space, clean):
    job = CuedJob(space, clean, workers=ONE).start()
    reduced = job.halfway_through_reduces()
    job.patch(suspend=True)
    space.kubectl("wait", "--for=condition=Suspended", "mrj/test", "--timeout=1m")
    eventually(lambda: not job.pods(), "the pods to go")
    job.patch(suspend=False)
    status = job.finish()
    assert not job.repeated() & {run.task for run in reduced}
    assert not status.failures
    assert not condition(status, "Suspended")


def test_scaling_retires_a_worker_only_when_its_output_is_not_needed(space, clean):
    job = CuedJob(space, clean, workers=ONE).start()
    job.halfway_through_maps(workers=1)
    space.kubectl("scale", "mrj/test", "--replicas=3")
    job.await_runs("map", MAPS // 2 + 3)
    job.until(lambda status: status.workers.ready == 3, "three workers")
    assert space.get("mrj", "test", "--subresource=scale")["status"]["replicas"] == 3
    space.kubectl("scale", "mrj/test", "--replicas=1")
    job.halfway_through_reduces()
    assert len(job.pods()) == 3
    assert not job.finish().failures
    assert not job.repeated()


def test_a_deadline_fails_a_job_and_a_time_to_live_deletes_one(space, clean):
    late, brief = space.start_all(
        CuedJob(space, clean, "late", workers=ONE, activeDeadlineSeconds=6),
        CuedJob(space, clean, "brief", workers=ONE, ttlSecondsAfterFinished=1).allow(),
    )
    assert condition(late.wait().status, "Failed").reason == "DeadlineExceeded"
    assert not list(late.output.glob("*"))
    eventually(lambda: "brief" not in space.statuses(), "the job to expire")
    assert (brief.output / "_SUCCESS").exists()
    eventually(lambda: not space.get("pods"), "the pods to go")


def test_a_retry_with_corrected_code_starts_after_the_last_finished_step(space):
    space.write({"in/a.txt": "word\n"})
    steps = [{"mapper": {"function": name}} for name in ("first", "second")]
    job = space.start(TWO_STEPS + "ZERO = 0", steps=steps, workers=ONE)
    job.wait().failed("ZeroDivisionError", "count / ZERO")
    job.patch(retry=1, code={"inline": TWO_STEPS + "ZERO = 2"})
    space.kubectl("wait", "--for=condition=Complete", "mrj/test", "--timeout=2m")
    assert job.wait().succeeded().lines == ["word\t0.5"]
    assert (space.folder / "first-ran").read_text() == "once"


def test_deleting_a_job_leaves_nothing_behind_and_its_name_can_be_used_at_once(space, clean):
    space.write({"out-dropped/part-00000": "earlier\n"})
    (space.folder / "out-dropped").chmod(0o777)
    dropped, first = space.start_all(
        CuedJob(space, clean, "dropped", workers=ONE, output={"ifExists": "replace"}),
        CuedJob(space, clean, "again", workers=ONE),
    )
    for job in (dropped, first):
        job.halfway_through_reduces()
        assert (job.output / "_temporary").exists()
    assert not any("finalizers" in job["metadata"] for job in space.get("mrj"))
    space.kubectl("delete", "mrj", "--all", "--timeout=10s")

    second = CuedJob(space, clean, "again", workers=ONE).start()
    assert second.finish().epoch == 1
    second.delete()
    eventually(lambda: not (dropped.output / "_temporary").exists(), "the clean-up")
    eventually(lambda: not space.leftovers(), "everything that the jobs owned to go")
    assert {path.name: path.read_text() for path in dropped.output.iterdir()} == {
        "part-00000": "earlier\n"
    }
    assert second.output.joinpath("_SUCCESS").exists()
