import pytest

from mapreduce.protocol.measures import Measures
from mapreduce.protocol.work import Cause, Failure
from mapreduce_operator.client.step_table import step_rows
from mapreduce_operator.master.platform_messages import LargerWorkers, Obstacle, WorkerMemory
from tests.master.driven_master import DrivenMaster

GI = 2**30


def job(workers=("a",), splits=1, memory=WorkerMemory(GI, GI), partitions=0, steps=({},), **own):  # noqa: B008
    stated = {"count": len(workers)} | own
    driven = DrivenMaster(workers, splits, partitions, workers=stated, steps=list(steps))
    driven.observe(memory={0: memory} if memory else {})
    return driven


def kill_process(driven, worker, kind="map"):
    """As under cgroup v1."""
    driven.end(worker, kind, Failure(Cause.INFRASTRUCTURE, "it was killed", out_of_memory=True))
    return worker


def kill_container(driven, worker, kind="map"):
    """As under cgroup v2. An ordinary worker is replaced."""
    del driven.tasks[worker]
    gone = {worker: "ran out of memory"}
    driven.observe(started=frozenset(driven.tasks), gone=gone, out_of_memory=frozenset(gone))
    if "large" not in worker:
        driven.join(worker + "+")
    return worker + "+"


def sizes(driven):
    return [(each.memory / GI, each.count) for each in driven.master.demand().larger]


@pytest.mark.parametrize("kill", [kill_process, kill_container])
def test_a_task_runs_alone_and_then_on_ever_larger_workers(kill):
    driven = job(splits=3, maxMemory="3Gi")
    worker = kill(driven, "a")
    assert [(start.alone, start.after_crash) for start in driven.tasks[worker].values()] == [
        (True, False)
    ]
    assert sizes(driven) == []
    worker = kill(driven, worker)
    assert driven.master.demand().larger == (LargerWorkers(1, 2 * GI, 3 * GI, 1),)
    driven.join("b-large1")
    assert (driven.running("b-large1"), driven.running(worker)) == ([0], [1])
    kill(driven, "b-large1")
    driven.restart()
    assert (sizes(driven), driven.master.demand().count) == ([(3, 1)], 1)
    driven.join("c-large2")
    driven.finish("c-large2")
    driven.wait(5)
    assert (list(driven.tasks), sizes(driven)) == ([worker], [])
    assert driven.run_to_end().phase == "Succeeded"


@pytest.mark.parametrize("kill", [kill_process, kill_container])
@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "Set workers.maxMemory"),
        ({"maxMemory": "1Gi"}, "Raise workers.maxMemory, which is 1024Mi"),
        ({"maxMemory": "4Gi", "memory": None}, "share this machine's memory"),
    ],
)
def test_with_no_larger_worker_the_job_fails_and_names_the_field(kill, settings, advice):
    driven = job(**settings)
    kill(driven, kill(driven, kill(driven, "a")))
    assert driven.status.conditions[0].reason == "OutOfMemory"
    assert "s0-map-00000 ran out of memory" in driven.status.message
    assert advice in driven.status.message


@pytest.mark.parametrize(
    ("memory", "step", "size"),
    [
        (WorkerMemory(GI, 0), {}, 2),
        (WorkerMemory(GI, 3 * GI), {}, 6),
        (WorkerMemory(0, 0), {}, 8),
        (WorkerMemory(GI, GI), {"workers": {"maxMemory": "1536Mi"}}, 1.5),
    ],
)
def test_the_limit_doubles_or_else_the_request(memory, step, size):
    driven = job(memory=memory, steps=[step], maxMemory="8Gi")
    kill_process(driven, kill_process(driven, "a"))
    assert sizes(driven) == [(size, 1)]


def test_tasks_that_died_together_each_get_the_worker_to_themselves():
    driven = job(["z"], splits=5, maxMemory="4Gi")
    driven.slots = 2
    driven.evict("z")
    driven.join("a")
    worker = kill_container(driven, "a")
    seen = []
    for _ in range(3):
        seen.append(driven.running(worker))
        driven.finish(worker)
    assert ([len(tasks) for tasks in seen], sizes(driven)) == ([1, 1, 2], [])


def test_a_reduce_task_moves_to_a_larger_worker_and_waits_visibly_for_one():
    driven = job(partitions=1, maxMemory="2Gi")
    driven.finish("a")
    kill_process(driven, kill_process(driven, "a", "reduce"), "reduce")
    driven.observe(obstacles=(Obstacle("Unschedulable", "too large"),))
    assert driven.status.conditions[0].type == "Stuck"
    driven.join("b-large1")
    assert (driven.running("b-large1", "reduce"), driven.status.conditions) == ([0], [])
    kill_process(driven, "b-large1", "reduce")
    assert "Raise workers.maxMemory, which is 2048Mi" in driven.status.message


def test_running_out_of_memory_uses_no_attempt_and_leaves_the_search_for_crashes_alone():
    faults = {"maxAttempts": 1, "maxSkippedRecords": 1}
    driven = DrivenMaster(["a"], 1, faults=faults)
    kill_process(driven, "a")
    driven.restart()
    driven.fail("a", Cause.CRASH)
    driven.restart()
    kill_process(driven, "a")
    [start] = driven.tasks["a"].values()
    assert (start.alone, start.after_crash) == (True, True)


def test_a_step_shows_its_peak_beside_its_request_to_every_master():
    driven = job(splits=3, memory=WorkerMemory(GI, 4 * GI))
    for peak in (3 * GI, 2 * GI):
        driven.finish("a", measures=Measures(peak_memory=peak))
        driven.restart()
    [step] = driven.status.steps
    assert (step.peak_memory_bytes, step.requested_memory_bytes) == (3 * GI, GI)
    assert step_rows(driven.status)[0].cells["Peak memory"] == "3.2 GB (1.1 GB requested)"


def test_a_lost_map_task_gets_its_larger_worker_before_a_reduce_task_that_waits_for_it():
    driven = job(partitions=1, maxMemory="4Gi")
    kill_process(driven, kill_process(driven, "a"))
    driven.join("b-large1")
    driven.finish("b-large1")
    kill_process(driven, kill_process(driven, "a", "reduce"), "reduce")
    driven.wait(0.25)
    kill_container(driven, "b-large1", "reduce")
    assert sizes(driven) == [(2, 1)]
    driven.join("c-large1")
    driven.finish("c-large1")
    assert sizes(driven) == [(4, 1)]
