"""What `status.steps` says of each step and round, with a clock that the test moves."""

import pytest

from mapreduce.protocol.control import Report, Running
from mapreduce.protocol.measures import Activities, KeyLoad, Measures
from mapreduce.protocol.work import Cause, Counts
from mapreduce_operator.api.history import Ending, History
from mapreduce_operator.client.step_table import stage_names, step_rows
from mapreduce_operator.client.units import time_left
from mapreduce_operator.master.status_builder import Snapshot
from tests.master.driven_master import DrivenMaster


def history_of(job):
    return History.unpack(job.master.snapshot(job.now).status.history)


def pause(job, seconds):
    """The master is gone, and the next one finds what it had stored."""
    stored = job.master.snapshot(job.now)
    job.master.snapshot = lambda now: stored
    job.now += seconds


def run_round(job, seconds, records, **success):
    job.wait(seconds)
    counts = Counts(input_records=records, output_records=records)
    job.finish("a", counts=counts, counters={"seen": records}, **success)


def test_each_round_keeps_its_row_through_a_new_master_a_suspension_and_a_retry():
    job = DrivenMaster(["a"], 1, steps=[{"name": "rank", "repeat": {"max": 4}}])
    job.fail("a", Cause.EXCEPTION)
    run_round(job, 2, 10)
    job.wait(1)
    job.restart()
    run_round(job, 2, 20)
    job.wait(1)
    job.edit(suspend=True)
    job.wait(60)
    job.edit(suspend=False)
    job.join("a2")
    job.wait(1)
    job.finish("a2", counts=Counts(input_records=30))
    job.fail("a2", Cause.FATAL)
    assert job.status.phase == "Failed"
    pause(job, 60)
    job.spec = job.spec.model_copy(update={"retry": 1})
    job.tasks.clear()
    job.restart()
    job.join("a3")
    job.wait(4)
    job.finish("a3", counts=Counts(input_records=40, output_records=4))

    status = job.status
    (step,) = status.steps
    rows = [
        (r.round, r.seconds, r.statistics.input_records, r.failed_attempts) for r in step.rounds
    ]
    assert rows == [(0, 2, 10, 1), (1, 3, 20, 0), (2, 2, 30, 0), (3, 4, 40, 0)]
    assert (step.seconds, step.counters, step.failed_attempts) == (11, {"seen": 30}, 1)
    assert status.statistics.output_records == 4
    ran = (status.completion_time - status.start_time).total_seconds()
    assert status.earlier_seconds + ran == 11
    assert [row.name for row in step_rows(status)][:2] == ["rank", "round 0"]
    names = stage_names(status, history_of(job))
    assert (names[0], names[4]) == ("rank, round 0", "rank, round 3")


def test_a_thousand_rounds_with_many_counters_fit_and_still_add_up():
    job = DrivenMaster(["a"], 1, steps=[{"repeat": {"max": 1000}}])
    master = job.master
    # To build every status on the way would take most of the time.
    job._store = lambda: master.stored(Snapshot(None, {}, 0, master.job.decisions), job.now)
    for number in range(1000):
        job.now += 0.25
        counters = {f"counter {n}": number for n in range(10)}
        job.finish("a", counts=Counts(input_records=number), counters=counters)
    status = job.master.snapshot(job.now).status
    (step,) = status.steps
    assert status.phase == "Succeeded"
    assert len(status.model_dump_json()) < 100 * 1024
    assert [entry.round + entry.rounds for entry in step.rounds] == [
        *(entry.round for entry in step.rounds[1:]),
        1000,
    ]
    assert (step.rounds[0].rounds, step.rounds[-1].rounds) == (1, 1)
    assert sum(entry.statistics.input_records for entry in step.rounds) == 499_500
    assert (step.counters["counter 9"], step.seconds) == (499_500, 250)


def test_steps_with_the_most_and_longest_counters_share_the_room():
    job = DrivenMaster(["a"], 1, steps=[{"repeat": {"max": 2}}] * 32)
    for _ in range(64):
        job.finish("a", counters={f"{n:😀<100}": 1 for n in range(200)})
    status = job.status
    assert status.phase == "Succeeded"
    assert sum(len(step.model_dump_json()) for step in status.steps) < 200 * 1024
    assert {len(step.counters) + step.counters_omitted for step in status.steps} == {200}


def test_a_steps_seconds_are_divided_as_its_tasks_spent_theirs():
    job = DrivenMaster(["a", "b"], 2)
    job.slow_kinds = {"commit"}
    job.wait(8)
    for worker in "ab":
        job.finish(worker, measures=Measures(seconds=Activities(reading=2, function=6)))
    job.wait(2)
    (step,) = job.status.steps
    assert (step.seconds, step.time.reading, step.time.function, step.time.waiting) == (10, 2, 6, 2)


def test_a_job_that_waits_does_not_rewrite_its_status():
    job = DrivenMaster(["a"], 2)
    job.kill("a")
    job.wait(1)
    before = job.master.snapshot(job.now).status
    job.wait(5)
    assert job.master.snapshot(job.now).status == before


@pytest.mark.parametrize(
    ("key", "share"),
    [
        (KeyLoad("'hot'", 9000, 20_000), "90% of the records"),
        (KeyLoad("'hot'", 1, 9_000_000), "90% of the bytes"),
        (KeyLoad("'hot'", 1, 10), None),  # A combiner has shrunk it.
        (KeyLoad("'hot'", 3000, 20_000), None),
    ],
)
def test_a_key_that_slows_its_step_is_named_once(key, share):
    job = DrivenMaster(["a"], 1, 1, steps=[{"name": "sum", "repeat": {"max": 2}}])
    for _ in range(2):
        job.finish("a", counts=Counts(map_output_records=10_000, intermediate_bytes=10**7))
        job.finish("a", "reduce", measures=Measures(heavy_keys=[key]))
    warnings = [each.message for each in job.announcements if each.reason == "HeavyKey"]
    assert [each.partition(", and")[0] for each in warnings] == (
        [f"in sum, the key 'hot' has {share}"] if share else []
    )


@pytest.mark.parametrize(("finished", "still_warns"), [(True, True), (False, False)])
def test_a_retry_forgets_the_heavy_key_of_a_step_that_runs_again(finished, still_warns):
    job = DrivenMaster(["a"], 1, 2, steps=[{"name": "first"}, {"name": "second"}])
    job.finish("a", counts=Counts(map_output_records=1000))
    job.finish("a", "reduce", measures=Measures(heavy_keys=[KeyLoad("'hot'", 900, 900)]))
    if finished:
        job.finish("a", "reduce")
    job.fail("a", Cause.FATAL, kind="map" if finished else "reduce")
    assert job.status.phase == "Failed"
    job.spec = job.spec.model_copy(update={"retry": 1})
    job.tasks.clear()
    job.restart()
    job.join("a2")

    held = [each.message for each in job.status.conditions if each.status == "True"]
    assert any("'hot'" in message for message in held) == still_warns


def tally_with_one_slow_task(*, tasks, finished, then_wait):
    job = DrivenMaster(["a", "b"], tasks)
    for _ in range(finished):
        job.wait(0.25)
        job.finish("b")
    job.wait(then_wait)
    return job.status.steps[0].map


def test_a_task_far_slower_than_the_rest_is_named_in_place_of_an_estimate():
    tally = tally_with_one_slow_task(tasks=30, finished=29, then_wait=5)
    assert tally.seconds_left is None
    assert time_left(tally) == "One task is far slower than the rest: s0-map-00000"


def test_a_slow_task_leaves_the_estimate_while_others_go_on_and_more_wait():
    tally = tally_with_one_slow_task(tasks=100, finished=40, then_wait=0.25)
    assert tally.slow_task is None and 5 <= tally.seconds_left <= 20


@pytest.mark.parametrize(("replayed", "left"), [(0, 1), (0.5, 8), (0.6, None)])
def test_replayed_calls_say_nothing_about_the_pace(replayed, left):
    job = DrivenMaster(["a"], 1)
    (attempt,) = job.tasks["a"]
    job.wait(2, silent={"a"})
    job.master.report("a", Report([Running(attempt, False, 2, 0.6, replayed=replayed)]), job.now)
    tally = job.status.steps[0].map
    assert (tally.percent, tally.seconds_left) == (60, left)


def test_a_lone_task_that_has_stalled_gets_no_estimate():
    job = DrivenMaster(["a"], 1)
    job.pace["a"] = 0.01
    job.wait(2)
    assert job.status.steps[0].map.seconds_left == 98
    (attempt,) = job.tasks["a"]
    job.wait(4, silent={"a"})
    job.master.report("a", Report([Running(attempt, False, 6, 0.02, 4)], []), job.now)
    assert job.status.steps[0].map.seconds_left is None


@pytest.mark.parametrize("workers_survive", [True, False])
def test_a_new_master_shows_as_running_only_what_is(workers_survive):
    job = DrivenMaster(["a", "b"], 4)
    job.wait(2)
    pause(job, 30)
    if not workers_survive:
        job.tasks = {"a": {}, "b": {}}
    job.restart()
    job.wait(1)
    endings = sorted(span.ending for span in history_of(job).spans)
    assert endings == [Ending.RUNNING] * 2 + [Ending.STOPPED] * (0 if workers_survive else 2)
