import shutil
import signal

import pytest

from tests.faults.cued_jobs import CODE, is_gone
from tests.support.waiting import wait_until

HOLD_PLANNING = "pass_gate('plan')"
HOLD_COMMIT = """
    def before(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith("out/part-00001"):
            pass_gate("commit")

    __import__("sys").addaudithook(before)
"""


def interrupt(gated, task, how=signal.SIGKILL, code=""):
    gated.hold(task)
    running = gated.start(code, processes=1)
    gated.reached(task)
    wait_until(lambda: running.status.workers.ready, "a checkpoint")
    family = running.descendants()
    running.process.send_signal(how)
    running.process.wait()
    wait_until(lambda: all(map(is_gone, family)), "every process to end")
    gated.release()
    assert not (gated.folder / "out/_SUCCESS").exists()
    return running


@pytest.mark.parametrize(
    ("task", "how"), [("map-00004", signal.SIGINT), ("reduce-00002", signal.SIGKILL)]
)
def test_an_interrupted_run_leaves_no_process_and_resumes(gated, task, how):
    assert "Traceback" not in interrupt(gated, task, how).log
    result = gated.start().wait()
    assert gated.assert_clean(result).epoch == 2
    assert "resuming" in result.log
    assert [name for name, times in gated.times_run().items() if times > 1] == [task]


def test_a_run_that_is_killed_while_planning_can_be_run_again(gated):
    interrupt(gated, "plan", code=HOLD_PLANNING)
    gated.assert_clean(gated.start(HOLD_PLANNING).wait())


def test_a_commit_that_is_killed_half_way_is_finished_with_no_task_run_again(gated):
    interrupt(gated, "commit", code=HOLD_COMMIT)
    assert (gated.folder / "out/part-00000").exists()
    gated.assert_clean(gated.start(HOLD_COMMIT).wait())
    assert set(gated.times_run().values()) == {1}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("code", "the function `key_of` changed"),
        ("manifest", "`inputs[0]` changed"),
        ("input", "the input in changed"),
        ("output", "the unfinished output is gone"),
    ],
)
@pytest.mark.soak
def test_a_changed_job_starts_afresh_and_says_why(gated, change, reason):
    interrupt(gated, "map-00002")
    if change == "input":
        (gated.folder / "in/0.txt").write_bytes((gated.folder / "in/0.txt").read_bytes())
    if change == "output":
        shutil.rmtree(gated.folder / "out")
    code = "def key_of(word): return str(word)" if change == "code" else ""
    job = gated.job(code, {})
    if change == "manifest":
        job["inputs"][0]["encoding"] = "ascii"
    result = gated.jobs.start(**job, processes=1).wait()
    gated.assert_clean(result)
    assert f"starting afresh: {reason}" in result.log
    assert gated.times_run()["map-00000"] == 2


@pytest.mark.soak
def test_time_that_the_master_was_frozen_is_not_held_against_workers(gated):
    gated.hold("map-00002")
    running = gated.start(workerTimeout="2s")
    gated.reached("map-00002")
    running.process.send_signal(signal.SIGSTOP)
    assert running.process.poll(timeout=4) is None
    running.process.send_signal(signal.SIGCONT)
    gated.release()
    assert gated.assert_clean(running.wait()).workers.lost == 0
    assert set(gated.times_run().values()) == {1}


def test_two_jobs_cannot_share_an_output(gated):
    gated.hold("map-00000")
    first = gated.start(processes=1)
    gated.reached("map-00000")
    gated.jobs.run("mapper = lambda k, v: None", name="second").failed("the job test is writing")
    gated.release()
    gated.assert_clean(first.wait())


def test_a_change_to_what_a_module_imports_starts_afresh(gated, monkeypatch):
    library = gated.folder / "library"
    gated.jobs.write({"library/shipped.py": CODE + "import helper", "library/helper.py": ""})
    monkeypatch.setenv("PYTHONPATH", str(library))
    interrupt(gated, "map-00002", code={"module": "shipped"})
    (library / "helper.py").write_text("CHANGED = True")
    result = gated.start({"module": "shipped"}, 1).wait()
    gated.assert_clean(result)
    assert "starting afresh: the module `helper` changed" in result.log
