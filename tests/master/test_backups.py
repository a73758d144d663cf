import pytest

from tests.master.driven_master import Bench


def with_a_laggard(pace, **options):
    """a1 is still on map 0 when the others have finished theirs in half a second."""
    bench = Bench(["a1", "a2", "b1"], 3, **options)
    bench.pace["a1"] = pace
    bench.wait(0.5)
    bench.finish("a2")
    bench.finish("b1")
    return bench


@pytest.mark.parametrize("pace", [0, 0.05], ids=["stalled", "slow"])
def test_a_straggler_gets_a_backup_on_another_node_within_ten_seconds(pace):
    bench = with_a_laggard(pace)
    bench.wait(9)
    assert (bench.running("a2"), bench.running("b1")) == ([], [0])


@pytest.mark.parametrize("winner", ["a1", "b1"])
def test_the_first_to_finish_wins_and_counts_once(winner):
    bench = with_a_laggard(0)
    bench.wait(9)
    bench.finish(winner, counters={"seen": 1})
    assert (bench.status.phase, bench.status.counters) == ("Succeeded", {"seen": 1})
    assert not any(bench.tasks.values())


def test_a_task_that_is_only_large_is_not_copied():
    bench = with_a_laggard(0.05, sizes=[4000, 100, 100])
    bench.wait(19)
    assert bench.status.steps[0].map.backups == 0


def test_backups_can_be_turned_off():
    bench = with_a_laggard(0, faults={"backupTasks": False})
    bench.wait(30)
    assert bench.status.steps[0].map.backups == 0
