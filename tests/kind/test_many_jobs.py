"""Many jobs at once."""

import statistics

import pytest

from tests.support.kind.space import eventually

JOBS = 50
CODE = """
from mapreduce import task
def mapper(_, line): yield task.params["name"], line
"""


def run_many_jobs(spaces):
    for space in spaces:
        space.write({"in/a.txt": "line\n"})
    names = [f"job-{number}" for number in range(JOBS // len(spaces))]
    small = {"workers": {"count": 1}, "output": {"ifExists": "replace"}}
    for space in spaces:
        space.submit(*(space.manifest(CODE, name=n, params={"name": n}, **small) for n in names))
    for space in spaces:
        statuses = space.await_ends(timeout=600)
        for name in names:
            assert statuses[name].phase == "Succeeded", statuses[name].message
            assert (space.folder / f"out-{name}/part-00000").read_text() == f"{name}\tline\n"
        space.kubectl("delete", "mrj", "--all", "--wait=false")
    eventually(lambda: not any(space.leftovers() for space in spaces), "the jobs' objects to go")


def test_fifty_jobs_finish_beside_a_broken_one_and_leave_nothing(new_space):
    broken = new_space().start(steps=[{}], inputs=[{"path": "pvc://absent/in"}])
    run_many_jobs([new_space(), new_space()])
    broken.stuck("MissingClaim")


@pytest.mark.soak
@pytest.mark.timeout(3600)
def test_memory_and_api_calls_stay_flat_over_ten_rounds(space, operator):
    leader, calls, memory = operator.leader(), [], []
    for _ in range(10):
        before = operator.metric("mapreduce_api_calls_total")
        run_many_jobs([space])
        assert operator.leader() == leader
        calls.append((operator.metric("mapreduce_api_calls_total") - before) / JOBS)
        memory.append(operator.metric("process_resident_memory_bytes") / 2**20)
        print(f"{calls[-1]:.1f} API calls a job, {memory[-1]:.1f} MiB", flush=True)
    assert min(calls) > 0
    assert statistics.mean(calls[-3:]) <= 1.2 * statistics.mean(calls[:3])
    assert memory[-1] <= 1.05 * memory[2]
