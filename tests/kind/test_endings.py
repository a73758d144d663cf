"""How a job ends after evictions, a disturbed commit, or a loop that does not settle."""

import pytest
import yaml

from mapreduce_operator.master.failure_policy import MAX_LOSSES
from tests.support.kind.commands import CommandError
from tests.support.kind.cues import CuedJob
from tests.support.kind.space import PATIENCE, condition, eventually
from tests.support.waiting import wait_until

ONE = {"count": 1}
HOLD_COMMIT = """
    def before(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith("out-test/part-00001"):
            claim = pathlib.Path("/mapreduce/claims/data")
            (claim / "at-commit").touch()
            time.sleep(600)

    __import__("sys").addaudithook(before)
"""
HALVING = """
from mapreduce import task

def halve(_, number):
    with open("/mapreduce/claims/data/rounds", "a") as rounds:
        rounds.write(str(task.round))
    task.count("halved", int(int(number) > 1))
    yield None, max(int(number) // 2, 1)
"""


def await_commit(space):
    wait_until((space.folder / "at-commit").exists, "the commit", PATIENCE)


@pytest.mark.soak
def test_evictions_never_end_a_job(space, clean):
    job = CuedJob(space, clean, workers=ONE).start()
    held = len(job.halfway_through_maps(workers=1))
    evictions = MAX_LOSSES + 1
    for number in range(evictions):
        space.evict(job.await_runs("map", held + number + 1)[-1].pod)
    job.await_runs("map", held + evictions + 1)
    assert job.finish().workers.lost == 0


def test_a_deadline_and_a_suspension_wait_for_a_commit_that_loses_its_worker(space, clean):
    job = CuedJob(space, clean, code=HOLD_COMMIT, workers=ONE).allow().start()
    await_commit(space)
    job.patch(suspend=True, activeDeadlineSeconds=1)
    # The next worker only commits, so it never imports the code that holds this one.
    space.evict(job.runs("reduce")[-1].pod)
    assert job.finish().workers.lost == 0


def test_deleting_a_job_during_its_commit_puts_the_old_output_back(space, clean):
    earlier = {"part-00000": "earlier\n", "_SUCCESS": ""}
    space.write({f"out-test/{name}": text for name, text in earlier.items()})
    (space.folder / "out-test").chmod(0o777)
    job = CuedJob(space, clean, code=HOLD_COMMIT, workers=ONE, output={"ifExists": "replace"})
    job.allow().start()
    await_commit(space)
    job.delete()
    eventually(lambda: not (job.output / "_temporary").exists(), "the clean-up")
    assert {path.name: path.read_text() for path in job.output.iterdir()} == earlier


def loop(**repeat):
    return [{"mapper": {"function": "halve"}, "repeat": {"while": "halved"} | repeat}]


def test_a_retry_may_change_how_a_function_is_called_but_not_which(space, shell):
    code = "def f(_, line): yield None, open('/mapreduce/claims/data/answer').read()"
    space.write({"in": "a\n"})
    job = space.start(code, steps=[{"mapper": {"function": "f", "concurrency": 4}}], workers=ONE)
    job.wait().failed("FileNotFoundError")
    gentle = {"function": "f", "rateLimit": "5/s", "retries": 2}
    for edit in (
        {"steps": [{"mapper": gentle}]},
        {"retry": 1, "steps": [{"mapper": gentle | {"function": "g"}}]},
        {"retry": 1, "steps": [{"mapper": gentle | {"batchSize": 2}}]},
    ):
        with pytest.raises(CommandError, match=r"spec\.steps: Forbidden"):
            job.patch(**edit)
    space.write({"answer": "yes"})
    manifest = space.manifest(code, steps=[{"mapper": gentle}], workers=ONE)
    (shell.folder / "job.yaml").write_text(yaml.safe_dump(manifest))
    shell("retry", "job.yaml", "--wait")
    assert job.wait().succeeded().lines == ["yes"]


def test_a_retry_may_raise_max_or_set_at_max_and_change_no_more_of_a_step(space, shell):
    space.write({"in": "16\n"})
    job = space.start(HALVING, steps=loop(max=2), workers=ONE)
    assert condition(job.wait().failed("not settled").status, "Failed").reason == "NotSettled"
    for edit in (
        {"steps": loop(max=3)},
        {"retry": 1, "steps": loop(max=1)},
        {"retry": 1, "steps": loop(max=3, **{"while": "other"})},
        {"retry": 1, "steps": [*loop(max=3), {}]},
    ):
        with pytest.raises(CommandError, match=r"spec\.steps: Forbidden"):
            job.patch(**edit)

    def retry(code=0, **repeat):
        manifest = space.manifest(HALVING, steps=loop(**repeat), workers=ONE)
        (shell.folder / "job.yaml").write_text(yaml.safe_dump(manifest))
        return shell("retry", "job.yaml", "--wait", code=code)

    assert "not settled" in retry(code=1, max=3).err
    assert (space.folder / "rounds").read_text() == "012"
    retry(max=3, atMax="stop")
    assert job.wait().succeeded().lines == ["2"]
