import pytest

from tests.faults.cued_jobs import MAPS, is_gone, worker_of
from tests.support.soak import soak
from tests.support.waiting import wait_until


def causes(status):
    return [failure.cause for failure in status.failures]


def reduces_done(running):
    return sum(step.reduce.completed for step in running.status.steps)


def test_a_killed_workers_maps_run_again_and_cost_no_attempt(gated):
    gated.hold("map-00005.0")
    running = gated.start(processes=1, maxAttempts=1)
    agent, *children = worker_of(gated.reached("map-00005"))
    agent.kill()
    status = gated.assert_clean(running.wait())
    assert all(gated.times_run()[f"map-{n:05d}"] == 2 for n in range(MAPS))
    assert status.workers.lost == 1
    assert "SIGKILL" in status.failures[0].message
    assert "s0-map-00005" in status.failures[0].tasks
    assert all(map(is_gone, children))


def test_finished_reduces_outlive_their_worker(gated):
    gated.hold("reduce-00002.0")
    running = gated.start(processes=1)
    worker_of(gated.reached("reduce-00002"))[0].kill()
    gated.assert_clean(running.wait())
    assert [gated.times_run()[f"reduce-{n:05d}"] for n in range(3)] == [1, 1, 2]


def test_a_frozen_worker_is_declared_dead(gated):
    gated.hold("map-00003.0")
    running = gated.start(workerTimeout="2s")
    frozen = worker_of(gated.reached("map-00003"))
    for process in frozen:
        process.suspend()
    status = gated.assert_clean(running.wait())
    assert "no heartbeat for 2s" in status.failures[0].message
    assert all(map(is_gone, frozen))


def test_a_worker_that_loses_a_slot_parent_is_replaced(gated):
    gated.hold("map-00003.0")
    running = gated.start()
    agent, parent, slot = worker_of(gated.reached("map-00003"))
    parent.kill()
    assert gated.assert_clean(running.wait()).workers.lost == 1
    assert is_gone(agent) and is_gone(slot)


def test_a_busy_interpreter_does_not_silence_its_worker(gated):
    hold_the_gil = """
        def on_entry():
            if NAME() == "map-00001":
                import ctypes
                ctypes.PyDLL(None).sleep(3)
    """
    assert gated.assert_clean(gated.start(hold_the_gil, workerTimeout="2s").wait()).failures == []


@pytest.mark.parametrize("damage", ["flip", "delete"])
def test_damaged_map_output_is_made_again(gated, damage):
    gated.hold("reduce-00000", "reduce-00001")
    running = gated.start(maxAttempts=1)
    gated.reached("reduce-00000"), gated.reached("reduce-00001")
    # The last partition, which no reducer has fetched yet, is at the end of each file.
    for file in running.folder.scratch.glob("*/attempts/*-map-*/**/*"):
        if file.is_file() and damage == "delete":
            file.unlink()
        elif file.is_file():
            file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 1]))
    gated.release()
    assert set(causes(gated.assert_clean(running.wait()))) == {"damaged"}


def test_a_full_scratch_disk_costs_no_attempt(gated):
    full_for_two_attempts = """
        import resource
        ROOM = resource.getrlimit(resource.RLIMIT_FSIZE)[1]

        def mapper(offset, line, count=mapper.__call__):
            full = NAME() == "map-00003" and task.attempt < 2
            resource.setrlimit(resource.RLIMIT_FSIZE, (8 if full else ROOM, ROOM))
            return count(None, offset, line)
    """
    status = gated.assert_clean(gated.start(full_for_two_attempts, 1, maxAttempts=1).wait())
    assert causes(status) == ["infrastructure", "infrastructure"]


@pytest.mark.soak
def test_a_task_that_keeps_killing_its_process_ends_the_job(gated):
    killed = """
        def on_entry():
            if NAME() == "map-00002":
                os.kill(os.getpid(), signal.SIGKILL)
    """
    result = gated.start(killed).wait().failed("s0-map-00002 ran out of memory", "maxMemory")
    assert gated.times_run()["map-00002"] == 3
    assert not result.output.exists()


def test_random_keys_are_neither_lost_nor_doubled_when_a_map_runs_again(gated):
    gated.hold("reduce-00002.0")
    running = gated.start("key_of = lambda word: random.randrange(1000)", processes=1)
    agent = worker_of(gated.reached("reduce-00002"))[0]
    wait_until(lambda: reduces_done(running) == 2, "two reduce tasks")
    agent.kill()
    result = running.wait().succeeded()
    words = gated.clean.status.counters["words"]
    assert sum(int(line.split("\t")[1]) for line in result.lines) == words
    assert result.status.counters == gated.clean.status.counters
    assert gated.times_run()["reduce-00000"] == 2


@pytest.mark.parametrize("task", [soak("map-00004"), "reduce-00001"])
def test_a_stalled_task_is_overtaken_by_its_backup(gated, task):
    gated.hold(f"{task}.0")
    status = gated.assert_clean(gated.start(backupTasks=True).wait())
    assert getattr(status.steps[0], task.partition("-")[0]).backups >= 1
    assert gated.times_run()[task] == 2
    assert status.failures == []
