import re

import psutil
import pytest

from tests.faults.cued_jobs import is_gone

FAULTS = """
    def on_entry():
        print("entering", NAME())
        if task.attempt == 0:
            if NAME() == "map-00000":
                raise ValueError("bad luck")
            if NAME() == "map-00001":
                os.kill(os.getpid(), signal.SIGSEGV)
            if NAME() == "map-00002":
                os._exit(0)
            if NAME() == "reduce-00001":
                time.sleep(600)
"""


def test_raising_crashing_exiting_and_hanging_each_cost_one_attempt(gated):
    result = gated.start(FAULTS, maxAttempts=2, taskTimeout="2s").wait()
    failures = {failure.tasks[0]: failure for failure in gated.assert_clean(result).failures}
    assert {task: failure.cause for task, failure in failures.items()} == {
        "s0-map-00000": "exception",
        "s0-map-00001": "crash",
        "s0-map-00002": "crash",
        "s0-reduce-00001": "timeout",
    }
    assert "SIGSEGV" in failures["s0-map-00001"].message
    assert re.search(r'File "job.py", line \d+ in on_entry', failures["s0-map-00001"].message)
    assert failures["s0-reduce-00001"].log == "entering reduce-00001\n"
    assert "[s0-map-00004.0] entering map-00004" in result.log


@pytest.mark.parametrize("ending", ["pass", "os._exit(3)"])
def test_what_a_task_started_does_not_outlive_the_job(jobs, ending):
    jobs.write({"in": "line\n"})
    code = f"""
        import os, subprocess

        def mapper(offset, line):
            print(subprocess.Popen(["sleep", "600"]).pid)
            {ending}
    """
    result = jobs.run(code, processes=1, faults={"maxAttempts": 1})
    pid = int(result.log.split()[1])
    assert not psutil.pid_exists(pid) or is_gone(psutil.Process(pid))


def test_files_in_the_current_folder_do_not_shadow_what_workers_import(jobs, monkeypatch):
    jobs.write({"in": "line\n", "random.py": "raise SystemExit(1)"})
    monkeypatch.chdir(jobs.folder)
    assert jobs.run(steps=[{}], processes=1).succeeded().lines == ["0\tline"]


def test_a_breakpoint_in_a_worker_says_how_to_reach_it(jobs):
    jobs.write({"in": "line\n"})
    result = jobs.run("def mapper(key, value):\n breakpoint()\n yield key, value", processes=1)
    assert len(result.failed("mapreduce run --sequential").status.failures) == 1
