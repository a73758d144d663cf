import pytest

from mapreduce.protocol.bundles import HandOver
from mapreduce.protocol.control import Finished, Hello, Report, Running
from mapreduce.protocol.work import AttemptId, Success, TaskKind
from mapreduce.worker.departure import should_give_back
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.master import Master
from tests.master.driven_master import DrivenMaster


def say(driven, worker, **report):
    driven.master.report(worker, Report(leaving=True, **report), driven.now)
    driven.wait(0.25)


def leave(driven, worker, name="b1"):
    given_back, driven.tasks[worker] = list(driven.tasks[worker]), {}
    done = list(driven.results[worker])
    say(driven, worker, given_back=given_back, hand_overs=[HandOver(name, done)])


def maps_started(driven):
    return [task[-1] for task in driven.started if "map" in task]


@pytest.fixture
def driven():
    """One worker has finished the first two of three map tasks."""
    driven = DrivenMaster(["a1"], 3, partitions=1)
    driven.finish("a1"), driven.finish("a1")
    return driven


@pytest.mark.parametrize("restarts", [False, True])
def test_map_output_in_the_store_outlives_its_worker_and_its_master(driven, restarts):
    leave(driven, "a1")
    assert driven.dismissed == {"a1"}
    if restarts:
        driven.restart()
    driven.join("b1")
    status = driven.run_to_end()
    assert (status.phase, status.workers.lost, status.failures) == ("Succeeded", 0, [])
    assert maps_started(driven) == ["0", "1", "2", "2"]


def test_a_replacement_is_wanted_as_soon_as_the_platform_sees_the_notice(driven):
    driven.observe(leaving=frozenset({"a1"}))
    demand = driven.master.demand()
    assert (demand.count, demand.leaving, demand.dismissed) == (1, {"a1"}, set())


def test_a_worker_is_dismissed_only_once_its_bundles_are_in_a_stored_checkpoint(driven):
    master, hand_overs = driven.master, [HandOver("b1", list(driven.results["a1"]))]
    say(driven, "a1", given_back=list(driven.tasks["a1"]))
    earlier = master.snapshot(driven.now)
    master.report("a1", Report(leaving=True, hand_overs=hand_overs), driven.now)
    master.stored(earlier, driven.now)
    assert not master.demand().dismissed
    master.stored(master.snapshot(driven.now), driven.now)
    assert master.demand().dismissed == {"a1"}


def test_what_a_worker_had_no_time_to_hand_over_runs_again(driven):
    say(driven, "a1", hand_overs=[HandOver("b1", list(driven.results["a1"])[:1])])
    driven.evict("a1")
    driven.join("b1")
    status = driven.run_to_end()
    assert sorted(maps_started(driven)) == ["0", "1", "1", "2", "2"]
    assert (status.phase, status.workers.lost, status.failures) == ("Succeeded", 0, [])
    (left,) = (each for each in driven.announcements if each.reason == "WorkerLeft")
    assert left.warning and "1 of its 2 map tasks" in left.message


def test_a_suspended_job_keeps_its_finished_maps(driven):
    driven.edit(suspend=True)
    assert (driven.master.demand().count, driven.tasks) == (0, {"a1": {}})
    driven.restart()
    leave(driven, "a1")
    assert driven.dismissed == {"a1"}
    driven.edit(suspend=False)
    driven.join("b1")
    assert driven.run_to_end().phase == "Succeeded"
    assert maps_started(driven) == ["0", "1", "2", "2"]


def test_the_last_worker_that_can_write_waits_for_those_that_cannot():
    driven = DrivenMaster(["a1", "b1"], 4, partitions=1)
    driven.master.join(Hello("b1", "b", "b1", 1, False, reads_bundles=True), driven.now)
    driven.wait(0.25)
    driven.finish("b1")
    driven.edit(suspend=True)
    driven.wait(1)
    assert not driven.dismissed
    leave(driven, "b1")
    assert driven.dismissed == {"a1", "b1"}


def test_a_worker_serves_its_nodes_input_until_its_replacement_can():
    driven = DrivenMaster(["a1", "b1"], ["a"] * 3)
    given_back, driven.tasks["a1"] = list(driven.tasks["a1"]), {}
    say(driven, "a1", given_back=given_back)
    driven.wait(1)
    assert driven.running("b1") and not driven.dismissed
    driven.join("a2")
    driven.wait(1)
    assert driven.dismissed == {"a1"}


def test_bundles_are_given_up_for_a_worker_of_an_earlier_release(driven):
    leave(driven, "a1")
    driven.master.join(Hello("b1", "b", "b1", 1, True), driven.now)
    assert driven.status.maps == "0/3"


def test_a_task_that_keeps_filling_its_pod_ends_the_job_though_the_kubelet_gives_notice():
    driven = DrivenMaster(["a0"], 1)
    for number in range(10):
        worker = f"a{number}"
        say(driven, worker, given_back=list(driven.tasks[worker]))
        assert worker in driven.dismissed
        gone = {worker: "was evicted: its scratch volume is full"}
        driven.observe(started=frozenset(), gone=gone, overused=frozenset(gone))
        driven.join(f"a{number + 1}")
    assert driven.status.phase == "Failed" and "scratch volume is full" in driven.status.message


@pytest.mark.parametrize(
    ("state", "is_given_back"),
    [
        ({"seconds": 100, "fraction": 0.9}, False),
        ({"seconds": 100, "fraction": 0.5}, True),
        ({"seconds": 100, "fraction": 0.9, "stalled_seconds": 50}, True),
        ({"seconds": 5}, False),
        ({"seconds": 50}, True),
        ({"fetching": True}, True),
    ],
)
def test_a_task_goes_on_if_it_should_finish_in_time(state, is_given_back):
    running = Running(AttemptId(0, TaskKind.REDUCE, 0, 0), **state)
    assert should_give_back(running, seconds_left=45) == is_given_back


def test_a_new_master_does_not_miss_a_worker_that_the_last_dismissed_between_steps():
    driven = DrivenMaster([], 1, steps=[{}, {"workers": {"slots": 2}}])
    driven.slow_kinds = {TaskKind.SEAL}
    driven.join("a")
    driven.finish("a")
    (seal,) = driven.tasks["a"]
    driven.master.report("a", Report(finished=[Finished(seal, Success())], open_slots=1), 1000)
    stored = driven.master.snapshot(1000)
    assert list(Checkpoint.unpack(stored.status.checkpoint).workers) == ["a"]
    driven.master = Master(driven.spec, stored.status, stored.plans, 1000)
    driven.observe(started=frozenset(), gone={"a": "exited with code 0"})
    assert (driven.status.workers.lost, driven.status.failures) == (0, [])
