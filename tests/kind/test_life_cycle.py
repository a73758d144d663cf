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


def test_suspending_and_scaling_keep_what_is_finished(space, clean):
    paused, scaled = space.start_all(
        *(CuedJob(space, clean, name, workers=ONE) for name in ("paused", "scaled"))
    )
    scaled.halfway_through_maps(workers=1)
    space.kubectl("scale", "mrj/scaled", "--replicas=2")

    reduced = paused.halfway_through_reduces()
    paused.patch(suspend=True)
    space.kubectl("wait", "--for=condition=Suspended", "mrj/paused", "--timeout=1m")
    eventually(lambda: not paused.pods(), "the pods to go")
    paused.patch(suspend=False)

    scaled.await_runs("map", MAPS // 2 + 2)
    scaled.until(lambda status: status.workers.ready == 2, "two workers")
    assert space.get("mrj", "scaled", "--subresource=scale")["status"]["replicas"] == 2
    space.kubectl("scale", "mrj/scaled", "--replicas=1")
    assert not scaled.finish().failures
    assert not scaled.repeated()

    status = paused.finish()
    assert not paused.repeated() & {run.task for run in reduced + paused.runs("map")}
    assert not status.failures
    assert not condition(status, "Suspended")


def counted_then_copied(space, clean, **spec):
    """Its second step is one map task, which takes its turn after those of the first."""
    code = """
        class again(mapper):
            def __call__(self, word, total):
                yield word, total
    """
    first = {"mapper": {"function": "mapper"}, "reducer": {"function": "reducer"}}
    steps = [first, {"mapper": {"function": "again"}}]
    return CuedJob(space, clean, code=code, steps=steps, **spec).start()


def test_suspending_keeps_a_finished_step_and_maps_that_wrote_output(space, clean):
    stepped = counted_then_copied(space, clean, workers=ONE).allow(maps=MAPS)
    only_maps = [{"mapper": {"function": "mapper"}}]
    mapped = CuedJob(space, clean, "mapped", steps=only_maps, workers=ONE).start()
    mapped.halfway_through_maps(workers=1)
    stepped.await_runs("map", MAPS + 1)
    held = {job: job.runs("map")[-1].task for job in (stepped, mapped)}
    for job in held:
        job.patch(suspend=True)
    eventually(lambda: not space.get("pods"), "the pods to go")
    for job in held:
        job.allow().patch(suspend=False)

    assert sorted(stepped.wait().succeeded().lines) == sorted(clean.lines)
    assert len(mapped.wait().succeeded().lines) == clean.status.counters["words"]
    for job, task in held.items():
        assert job.repeated() == {task}


def test_a_surplus_worker_hands_over_its_output_and_goes(space, clean):
    job = counted_then_copied(space, clean)
    job.halfway_through_maps()
    space.kubectl("scale", "mrj/test", "--replicas=1")

    eventually(lambda: list(job.output.glob("_temporary/**/*bundle*")), "the hand-over")
    job.allow(maps=MAPS, reduces=0)
    eventually(lambda: len(job.pods()) == 1, "the surplus worker to go")
    job.until(lambda status: status.workers.ready == 1, "one worker")

    result = job.allow().wait().succeeded()
    assert sorted(result.lines) == sorted(clean.lines)
    assert (job.repeated(), result.status.workers.lost) == (set(), 0)


def test_a_job_that_states_no_count_has_none_until_it_is_scaled(space):
    space.start(steps=[{}], suspend=True)
    space.kubectl("wait", "--for=condition=Suspended", "mrj/test")
    assert "count" not in space.get("mrj", "test")["spec"]["workers"]
    space.kubectl("scale", "mrj/test", "--replicas=3")
    scale = space.get("mrj", "test", "--subresource=scale")
    assert (scale["spec"]["replicas"], scale["status"]["replicas"]) == (3, 0)
    assert scale["status"]["selector"].endswith(scale["metadata"]["uid"])


def test_a_deadline_a_time_to_live_and_a_retry_with_corrected_code(space, clean):
    late, brief = space.start_all(
        CuedJob(space, clean, "late", workers=ONE, activeDeadlineSeconds=6),
        CuedJob(space, clean, "brief", workers=ONE, ttlSecondsAfterFinished=1).allow(),
    )
    steps = [{"mapper": {"function": name}} for name in ("first", "second")]
    space.write({"word": "word\n"})
    word = [{"path": "pvc://data/word"}]
    wrong = space.start(TWO_STEPS + "ZERO = 0", inputs=word, steps=steps, workers=ONE)

    wrong.wait().failed("ZeroDivisionError", "count / ZERO")
    wrong.patch(retry=1, code={"inline": TWO_STEPS + "ZERO = 2"})
    space.kubectl("wait", "--for=condition=Complete", "mrj/test", "--timeout=2m")
    assert wrong.wait().succeeded().lines == ["word\t0.5"]
    assert (space.folder / "first-ran").read_text() == "once"

    assert condition(late.wait().status, "Failed").reason == "DeadlineExceeded"
    assert not list(late.output.glob("*"))
    eventually(lambda: "brief" not in space.statuses(), "the job to expire")
    assert (brief.output / "_SUCCESS").exists()
    eventually(lambda: not space.get("pods"), "the pods to go")


def test_a_job_whose_retry_was_forbidden_is_still_cleaned_up(space):
    steps = [{"mapper": {"function": name}} for name in ("first", "second")]
    space.write({"in/word": "word\n"})
    job = space.start(TWO_STEPS + "ZERO = 0", steps=steps, workers=ONE, faults={"maxAttempts": 1})
    job.wait().failed("ZeroDivisionError")
    job.patch(retry=1, workers={"template": {"spec": {"hostPID": True}}})
    eventually(lambda: "allowHostNamespaces" in job.status.message, "the refusal")
    assert (job.output / "_temporary").exists()
    job.delete()
    [cleanup] = eventually(lambda: space.get("jobs"), "a clean-up pod")
    assert "hostPID" not in cleanup["spec"]["template"]["spec"]
    eventually(lambda: not (job.output / "_temporary").exists(), "the clean-up")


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
    cleanups = eventually(lambda: space.get("jobs"), "a clean-up pod")
    assert {each["spec"]["activeDeadlineSeconds"] for each in cleanups} == {300}

    second = CuedJob(space, clean, "again", workers=ONE).start()
    assert second.finish().epoch == 1
    second.delete()
    eventually(lambda: not (dropped.output / "_temporary").exists(), "the clean-up")
    eventually(lambda: not space.leftovers(), "everything that the jobs owned to go")
    assert {path.name: path.read_text() for path in dropped.output.iterdir()} == {
        "part-00000": "earlier\n"
    }
    assert second.output.joinpath("_SUCCESS").exists()
