import pytest

from tests.master.driven_master import DrivenMaster


def with_a_straggler(pace, **options):
    """a1 is still on map 0 when the others have finished theirs in half a second."""
    driven = DrivenMaster(["a1", "a2", "b1"], 3, **options)
    driven.pace["a1"] = pace
    driven.wait(0.5)
    driven.finish("a2")
    driven.finish("b1")
    return driven


@pytest.mark.parametrize("pace", [0, 0.05], ids=["stalled", "slow"])
def test_a_straggler_gets_a_backup_on_another_node_within_ten_seconds(pace):
    driven = with_a_straggler(pace)
    driven.wait(9)
    assert (driven.running("a2"), driven.running("b1")) == ([], [0])


@pytest.mark.parametrize("winner", ["a1", "b1"])
def test_the_first_to_finish_wins_and_counts_once(winner):
    driven = with_a_straggler(0)
    driven.wait(9)
    driven.finish(winner, counters={"seen": 1})
    assert (driven.status.phase, driven.status.counters) == ("Succeeded", {"seen": 1})
    assert not any(driven.tasks.values())


def test_a_task_that_is_only_large_is_not_copied():
    driven = with_a_straggler(0.05, sizes=[4000, 100, 100])
    driven.wait(19)
    assert driven.status.steps[0].map.backups == 0


def test_backups_can_be_turned_off():
    driven = with_a_straggler(0, faults={"backupTasks": False})
    driven.wait(30)
    assert driven.status.steps[0].map.backups == 0
