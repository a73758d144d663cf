import subprocess

import msgspec
import pytest

from mapreduce.protocol.plan import JobPlan, pack, unpack
from mapreduce.protocol.work import Plan
from mapreduce_operator.master.checkpoint import Checkpoint
from tests.faults.cued_jobs import is_gone
from tests.support.jobs import MAPREDUCE
from tests.support.soak import soak
from tests.support.waiting import wait_until

CODE = """
import pathlib, time
from mapreduce import task

def enter(name):
    here = pathlib.Path(task.params["here"])
    with open(here / "runs", "a") as runs:
        runs.write(name + " ")
    while (here / name).exists():
        time.sleep(0.02)

def first(_, line):
    enter(f"a{line}")
    yield line, int(line) * 100

def second(line, n):
    enter(f"b{line}")
    yield line, n + 1
"""
STEPS = [{"mapper": {"function": name}} for name in ("first", "second")]


def start(jobs, code, **spec):
    (jobs.folder / "runs").write_text("")
    inputs, params = [{"path": "in", "splitSize": 2}], {"here": str(jobs.folder)}
    return jobs.start(code, processes=1, steps=STEPS, inputs=inputs, params=params, **spec)


def runs(jobs):
    return (jobs.folder / "runs").read_text().strip()


def kill_at(jobs, gate, **spec):
    jobs.write({"in": "1\n2\n", gate: ""})
    running = start(jobs, CODE, **spec)
    wait_until(lambda: gate in runs(jobs) and running.status.steps[0].map.completed, "the gate")
    family = running.descendants()
    running.process.kill()
    running.process.wait()
    wait_until(lambda: all(map(is_gone, family)), "every process to end")
    (jobs.folder / gate).unlink()
    return running.folder


@pytest.mark.parametrize(
    ("gate", "old", "new", "ran", "lines", "said"),
    [
        ("a2", "+ 1", "+ 2", "a2 b1 b2", ["1\t102", "2\t202"], "resuming the last run"),
        ("b2", "+ 1", "+ 2", "b1 b2", ["1\t102", "2\t202"], "the function `second` changed"),
        soak(
            "b2", "100", "10", "a1 a2 b1 b2", ["1\t11", "2\t21"], "step-1 runs again: the function"
        ),
    ],
)
def test_a_resumed_run_keeps_what_an_edit_does_not_touch(jobs, gate, old, new, ran, lines, said):
    kill_at(jobs, gate)
    result = start(jobs, CODE.replace(old, new)).wait().succeeded()
    assert (runs(jobs), result.lines) == (ran, lines)
    assert said in result.log


@pytest.mark.soak
def test_a_run_with_no_fingerprints_is_resumed_and_outlasts_a_broken_edit(jobs):
    folder = kill_at(jobs, "a2")
    file = folder.plans / Checkpoint.unpack(folder.load().status.checkpoint).progress.job_plan
    plan = unpack(msgspec.msgpack.decode(file.read_bytes(), type=Plan).body, JobPlan)
    first_release = JobPlan(plan.code, plan.steps, plan.inputs, plan.files)
    file.write_bytes(msgspec.msgpack.encode(Plan(pack(first_release))))

    broken = start(jobs, CODE + "def")
    assert broken.process.wait() == 2
    assert "SyntaxError" in broken.log and "The interrupted run is kept" in broken.log

    assert start(jobs, CODE).wait().succeeded().lines == ["1\t101", "2\t201"]
    assert runs(jobs) == "a2 b1 b2"


def test_fresh_keeps_nothing(jobs):
    kill_at(jobs, "a2")
    command = [*MAPREDUCE, "run", jobs.folder / "job-0.yaml", "--fresh", "--workers=1"]
    subprocess.run(command, check=True)
    assert runs(jobs) == "a1 a2 a1 a2 b1 b2"


def test_the_unfinished_output_is_looked_for_with_the_jobs_own_environment(jobs, monkeypatch):
    monkeypatch.setenv("HOME", str(jobs.folder / "elsewhere"))
    env = [{"name": "HOME", "value": str(jobs.folder)}]
    spec = {"output": {"path": "~/out"}, "workers": {"env": env}}
    kill_at(jobs, "a2", **spec)
    again = start(jobs, CODE, **spec)
    assert again.process.wait() == 0
    assert runs(jobs) == "a2 b1 b2", again.log
    assert (jobs.folder / "out" / "_SUCCESS").exists()
