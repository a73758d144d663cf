"""The master of a stage that maps first."""

from mapreduce.protocol.control import Hello, Report
from mapreduce.protocol.work import Counts
from tests.master.driven_master import DrivenMaster

FIRST_PASS = {"counts": Counts(input_records=5), "counters": {"seen": 5}, "is_first_pass": True}


def test_a_new_master_takes_no_first_pass_for_a_second_and_counts_once():
    driven = DrivenMaster(["a", "b"], splits=2, partitions=2, map_pass=1)
    driven.finish("a", **FIRST_PASS)
    assert driven.status.maps == "1/2" and not driven.running("a", "reduce")
    driven.finish("b", **FIRST_PASS)
    driven.restart()
    assert driven.master.job.stage.maps.completed == 0
    assert driven.running("a") and driven.running("b") and driven.status.maps == "2/2"
    status = driven.run_to_end()
    assert status.phase == "Succeeded"
    assert (status.counters, status.statistics.input_records) == ({"seen": 5 + 5}, 5 + 5)


def test_a_worker_of_the_first_release_gets_none_of_its_tasks():
    driven = DrivenMaster(["a"], splits=3, partitions=2, map_pass=1, workers={"count": 2})
    driven.tasks["old"], driven.results["old"] = {}, {}
    driven.master.join(Hello("old", "o", "old", 1, True), driven.now)
    driven.master.report("old", Report(), driven.now)
    for _ in range(3):
        driven.wait(1)
        assert not driven.tasks["old"]
        driven.finish("a", **FIRST_PASS)
    assert driven.run_to_end().phase == "Succeeded"


def test_a_worker_that_cannot_mount_the_output_waits_for_one_that_can():
    driven = DrivenMaster(["a"], splits=3, partitions=2, map_pass=1, workers={"count": 2})
    driven.evict("a")
    driven.tasks["far"], driven.results["far"] = {}, {}
    driven.master.join(Hello("far", "f", "far", 1, False, reads_bundles=True), driven.now)
    driven.master.report("far", Report(), driven.now)
    driven.wait(5)
    assert not driven.running("far")
    driven.master.join(Hello("near", "a", "near", 1, True, reads_bundles=True), driven.now)
    driven.tasks["near"], driven.results["near"] = {}, {}
    driven.wait(1)
    assert driven.running("far") and driven.running("near")
