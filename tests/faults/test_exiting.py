"""What the job's own code writes, to its open files and in its exit hooks, is not lost."""

import signal
import sys

import pytest

from tests.faults.cued_jobs import is_gone, worker_of
from tests.support.exiting import CODE, LINES, assert_nothing_was_lost
from tests.support.waiting import wait_until

HOOK = """
    import atexit

    atexit.register((HERE / f"exited-{os.getpid()}").touch)
"""


def run(jobs, code=CODE, **settings):
    jobs.write({"in": "".join(f"{line}\n" for line in LINES)})
    inputs = [{"path": "in", "splitSize": 100}]
    return jobs.run(code, params={"here": str(jobs.folder)}, inputs=inputs, **settings)


@pytest.mark.parametrize("processes", [0, 2])
def test_files_are_closed_and_hooks_run(jobs, processes):
    run(jobs, processes=processes, faults={"backupTasks": False}).succeeded()
    assert_nothing_was_lost(jobs.folder)


@pytest.mark.parametrize("processes", [0, 1])
def test_a_failed_job_exits_too(jobs, processes):
    code = CODE + "\ndef reducer(key, values): 1 / 0"
    run(jobs, code, processes=processes, faults={"maxAttempts": 1}).failed("ZeroDivisionError")
    assert_nothing_was_lost(jobs.folder)


def test_the_last_exit_hook_finds_the_libraries_and_what_it_writes_is_kept(jobs):
    code = """
        import json, logging, pathlib
        from mapreduce import task

        class Handler(logging.Handler):
            file = open(pathlib.Path(task.params["here"], "log"), "w")

            def close(self):
                import json as again
                self.file.write(str(again is json))

        logging.getLogger().addHandler(Handler())

        def mapper(offset, line):
            pass
    """
    run(jobs, code, processes=1).succeeded()
    assert (jobs.folder / "log").read_text() == "True"


def test_a_slot_holds_no_file_of_its_own_that_it_would_have_to_flush(jobs):
    code = """
        import gc

        def mapper(offset, line):
            gc.get_objects = None
    """
    run(jobs, code, processes=1).succeeded()


def test_an_installed_module_exits_in_a_sequential_run(jobs, monkeypatch):
    jobs.write({"site/exiting_job.py": CODE.replace("gzip.open", "open")})
    monkeypatch.syspath_prepend(jobs.folder / "site")
    run(jobs, {"module": "exiting_job"}).succeeded()
    [hook] = jobs.folder.glob("hook-*")
    assert hook.read_text() == str(len(LINES))
    assert "exiting_job" not in sys.modules


def test_the_job_is_not_done_until_threads_and_hooks_are(gated):
    late = """
        import atexit, threading

        def outlast_the_tasks():
            threading.main_thread().join()
            pass_gate("thread")

        threading.Thread(target=outlast_the_tasks).start()
        atexit.register(print, "last words")
    """
    gated.hold("thread")
    running = gated.start(late, processes=1)
    gated.reached("thread")
    assert not running.status.ended
    gated.release()
    assert "[exit] last words" in running.wait().succeeded().log


def test_an_exit_that_never_ends_is_cut_short(jobs):
    code = CODE + "\nimport time\natexit.register(time.sleep, 600)"
    result = run(jobs, code, processes=1, faults={"taskTimeout": "2s"}).succeeded()
    assert [c.reason for c in result.status.conditions if c.type == "Warning"] == ["ExitTimedOut"]
    [seen] = jobs.folder.glob("seen-*")
    assert seen.read_text().split() == LINES


@pytest.mark.soak
def test_a_slot_whose_task_lost_to_a_backup_exits_normally(gated):
    gated.hold("map-00004.0")
    gated.assert_clean(gated.start(HOOK, backupTasks=True).wait())
    exited = {int(path.name.partition("-")[2]) for path in gated.folder.glob("exited-*")}
    assert exited >= {run.pid for run in gated.runs()}


@pytest.mark.soak
def test_a_task_that_will_not_stop_is_killed(gated):
    deaf = """
        def on_entry():
            if (NAME(), task.attempt) == ("map-00004", 0):
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                time.sleep(600)
    """
    status = gated.assert_clean(gated.start(deaf, backupTasks=True).wait())
    assert status.failures == [] and status.steps[0].map.backups >= 1


def test_a_worker_that_is_told_to_terminate_lets_its_slots_exit(gated):
    gated.hold("map-00004.0", "reduce-00002")
    running = gated.start(HOOK, processes=1, maxAttempts=1)
    held = gated.reached("map-00004")
    worker_of(held)[0].terminate()
    gated.reached("map-00005")
    gated.release("map-00004.0")
    wait_until((gated.folder / f"exited-{held.pid}").exists, "the exit hook")
    gated.release()
    gated.assert_clean(running.wait())


def test_ctrl_c_lets_the_slots_exit_and_a_second_one_does_not_wait(gated):
    gated.hold("map-00004", "hook")
    running = gated.start('import atexit; atexit.register(pass_gate, "hook")', processes=1)
    gated.reached("map-00004")
    family = running.descendants()
    running.process.send_signal(signal.SIGINT)
    gated.reached("hook")
    running.process.send_signal(signal.SIGINT)
    assert running.process.wait(20) == 130
    wait_until(lambda: all(map(is_gone, family)), "every process to end")


def test_what_finished_tasks_wrote_survives_a_crash(jobs):
    crash = """
class reducer:
    def __init__(self):
        if task.attempt == 0:
            os._exit(1)

    def __call__(self, key, values):
        yield key, sum(values)
"""
    run(jobs, CODE + crash, processes=1, partitions=1).succeeded()
    seen = [line for path in jobs.folder.glob("seen-*") for line in path.read_text().split()]
    assert sorted(seen) == LINES
