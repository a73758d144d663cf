"""SIMULATION_SEEDS=10000 runs the full set."""

import os

import pytest

from mapreduce.worker import permit_relay
from mapreduce.worker.slice_queue import SliceQueue
from mapreduce_operator.master import checkpoint
from mapreduce_operator.master.attempts import AttemptTracker
from mapreduce_operator.master.departures import Departures
from mapreduce_operator.master.job_sequencer import JobSequencer
from mapreduce_operator.master.liveness import Liveness
from mapreduce_operator.master.master import Master
from mapreduce_operator.master.stage import Stage
from mapreduce_operator.master.task_table import TaskTable
from mapreduce_operator.master.wanted_workers import WantedWorkers
from mapreduce_operator.master.workers import Attempt, StreamState
from tests.simulation.cluster import ModelCluster
from tests.support.soak import soak

SEEDS = int(os.environ.get("SIMULATION_SEEDS", "100"))
BATCH = 50


@pytest.mark.parametrize("first", [0, *map(soak, range(BATCH, SEEDS, BATCH))])
def test_every_seed_ends_in_the_right_result(first):
    for seed in range(first, first + BATCH):
        try:
            ModelCluster(seed).run()
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def test_a_job_of_many_workers_ends_in_the_right_result_too(monkeypatch):
    """Its master leaves heartbeats, and what concerns all workers, to the next `decide`."""
    monkeypatch.setattr("mapreduce_operator.master.workers.FEW_WORKERS", 0)
    for seed in range(30):
        ModelCluster(seed).run()


def test_idle_slots_help_costly_tasks():
    clusters = [
        cluster for cluster in map(ModelCluster, range(20)) if cluster.costly.calls_per_task > 5
    ]
    for cluster in clusters:
        cluster.run()
    helped = sum(cluster.costly.helped_calls for cluster in clusters)
    assert helped > sum(cluster.costly.calls.total() for cluster in clusters) / 4


def test_the_simulation_catches_a_backup_of_a_divided_task(monkeypatch):
    monkeypatch.setattr(Attempt, "is_divided", property(lambda _: False, lambda *_: None))
    with pytest.raises(AssertionError, match="to the function twice"):
        for cluster in map(ModelCluster, range(2000)):
            if cluster.only_the_master_fails and cluster.costly.calls_per_task > 5:
                cluster.run()


def dismiss_before_storing(patch):
    take = Departures.take_report

    def hasty(departures, *arguments):
        take(departures, *arguments)
        departures.dismiss(departures.finished())

    patch.setattr(Departures, "take_report", hasty)


def keep_a_damaged_bundle(patch):
    patch.setattr(AttemptTracker, "drop_bundle", lambda *_: None)


def use_permits_however_late_they_come(patch):
    patch.setattr(permit_relay, "GRACE", 60)


def never_take_a_slice_back(patch):
    patch.setattr(SliceQueue, "_take_back", lambda *_: None)


def count_every_completion(patch):
    complete = TaskTable.complete

    def forgetful(table, index, *rest):
        table.counted[index] = 0
        complete(table, index, *rest)

    patch.setattr(TaskTable, "complete", forgetful)


def leave_counted_bits_out_of_the_checkpoint(patch):
    patch.setattr(checkpoint, "gt", lambda *_: False)


def ignore_changed_map_output(patch):
    patch.setattr(Stage, "agrees", lambda *_: True)


def act_before_storing(patch):
    patch.setattr(Master, "_may_hand_out", property(lambda master: not master.job.progress.ended))


def keep_workers_of_another_kind(patch):
    patch.setattr(WantedWorkers, "others_remain", False)


def trust_that_directive_arrived(patch):
    patch.setattr(
        AttemptTracker,
        "catch_up",
        lambda _, worker: setattr(worker, "connection", StreamState.READY),
    )


def keep_a_dead_workers_output(patch):
    patch.setattr(Stage, "lose_output", lambda *_: None)


def ignore_unreachable_workers(patch):
    patch.setattr(Liveness, "separate", lambda *_: None)


def hand_out_before_hearing_from_workers(patch):
    patch.setattr(Liveness, "all_have_caught_up", lambda _: True)


def interrupt_the_commit(patch):
    patch.setattr(JobSequencer, "is_committing", False)


def charge_for_evictions(patch):
    remove = AttemptTracker.remove_worker
    patch.setattr(AttemptTracker, "remove_worker", lambda *arguments, **_: remove(*arguments))


def keep_a_step_whose_code_changed(patch):
    patch.setattr(JobSequencer, "_run_again", lambda *_: None)


def take_the_first_pass_for_the_second(patch):
    patch.setattr(AttemptTracker, "_is_of_earlier_pass", lambda *_: False)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (count_every_completion, "not counted exactly once"),
        (leave_counted_bits_out_of_the_checkpoint, "not counted exactly once"),
        (ignore_changed_map_output, "left no such output"),
        (act_before_storing, "before the decision was stored"),
        (keep_workers_of_another_kind, "another kind"),
        (trust_that_directive_arrived, "no end"),
        (keep_a_dead_workers_output, "no end"),
        (ignore_unreachable_workers, "no end"),
        (hand_out_before_hearing_from_workers, "ran a task again"),
        (interrupt_the_commit, "_SUCCESS disagrees"),
        (charge_for_evictions, "lost 10 times"),
        (keep_a_step_whose_code_changed, "output is gone"),
        (never_take_a_slice_back, "no end"),
        (use_permits_however_late_they_come, "break the rateLimit"),
        (dismiss_before_storing, "ran again after a hand-over"),
        (keep_a_damaged_bundle, "no end"),
        (take_the_first_pass_for_the_second, "had not been cut"),
    ],
)
@pytest.mark.soak
def test_the_simulation_catches_a_planted_bug(monkeypatch, plant, symptom):
    plant(monkeypatch)
    for seed in range(1000):
        try:
            ModelCluster(seed).run()
        except Exception as error:
            if symptom in str(error):
                return
    pytest.fail("no seed showed the bug")
