import psutil
import pytest

from tests.faults.cued_jobs import MAPS, PARTITIONS, is_gone, worker_of
from tests.support.waiting import wait_until

ALL_MAPS = [f"map-{n:05d}" for n in range(MAPS)]
ALL_REDUCES = [f"reduce-{n:05d}" for n in range(PARTITIONS)]


def bundle_files(gated):
    return list(gated.folder.glob("*/_temporary/*/stage-0/bundle-*"))


def leave_after_the_maps(gated, processes):
    """Every worker gets its notice in a reduce task. Replacements wait in the last one."""
    gated.hold(*ALL_REDUCES)
    running = gated.start(processes=processes, maxAttempts=1)
    agents = [worker_of(gated.reached(task))[0] for task in ALL_REDUCES[:processes]]
    for agent in agents:
        agent.terminate()
    return running, agents


def test_workers_that_all_leave_at_once_repeat_no_task(gated):
    running, agents = leave_after_the_maps(gated, processes=2)
    # A replacement reduces what it found in the store, while the others finish their tasks.
    assert worker_of(gated.reached("reduce-00002"))[0] not in agents
    assert not any(map(is_gone, agents))
    gated.release(*ALL_REDUCES[:2])
    wait_until(lambda: all(map(is_gone, agents)), "the workers to exit")
    assert bundle_files(gated)
    gated.release()
    result = running.wait()
    status = gated.assert_clean(result)
    assert gated.times_run() == dict.fromkeys(ALL_MAPS + ALL_REDUCES, 1)
    assert (status.workers.lost, status.failures) == (0, [])
    assert not (result.output / "_temporary").exists()


def leave_in_the_last_map(gated):
    """Returns once the worker has gone, while its replacement is in the first reduce task."""
    gated.hold("map-00005", "reduce-00000")
    running = gated.start(processes=1, maxAttempts=1)
    agent = worker_of(gated.reached("map-00005"))[0]
    agent.terminate()
    wait_until(lambda: bundle_files(gated), "a bundle")
    gated.release("map-00005")
    wait_until(lambda: is_gone(agent), "the worker to exit")
    gated.reached("reduce-00000")
    return running


def test_a_new_master_finds_the_map_output_in_the_store(gated):
    running = leave_in_the_last_map(gated)
    psutil.Process(running.process.pid).kill()
    running.process.wait()
    gated.release()
    gated.assert_clean(gated.start(processes=1, maxAttempts=1).wait())
    assert {gated.times_run()[task] for task in ALL_MAPS} == {1}


@pytest.mark.parametrize("damage", ["delete", pytest.param("flip", marks=pytest.mark.soak)])
def test_the_maps_of_a_damaged_bundle_run_again(gated, damage):
    running = leave_in_the_last_map(gated)
    for file in bundle_files(gated):
        if damage == "delete":
            file.unlink()
        else:
            file.write_bytes(bytes(byte ^ 1 for byte in file.read_bytes()))
    gated.release()
    gated.assert_clean(running.wait())
    assert {gated.times_run()[task] for task in ALL_MAPS} == {2}


@pytest.mark.soak
def test_a_worker_that_is_killed_while_it_leaves_is_no_failure(gated):
    gated.hold("map-00005.0")
    running = gated.start(processes=1, maxAttempts=1)
    agent = worker_of(gated.reached("map-00005"))[0]
    agent.terminate()
    wait_until(lambda: bundle_files(gated), "a bundle")
    agent.kill()
    status = gated.assert_clean(running.wait())
    assert gated.times_run()["map-00005"] == 2
    assert (status.workers.lost, status.failures) == (0, [])


def test_a_task_that_cannot_finish_in_time_keeps_its_calls(jobs):
    code = """
        import os, time
        from mapreduce import task

        def mapper(offset, line):
            with open(task.params["calls"], "a") as calls:
                print(offset, os.getpid(), file=calls)
            time.sleep(0 if task.attempt else 0.3)
            yield offset, line
    """
    jobs.write({"in": "line\n" * 1000, "calls": ""})
    calls = jobs.folder / "calls"
    running = jobs.start(code, processes=1, params={"calls": str(calls)})
    wait_until(lambda: calls.read_text().count("\n") >= 5, "some calls")
    psutil.Process(int(calls.read_text().split()[1])).parent().parent().terminate()
    result = running.wait().succeeded()
    assert (len(result.lines), result.status.failures) == (1000, [])
    assert calls.read_text().count("\n") <= 1001  # The call that was interrupted.
