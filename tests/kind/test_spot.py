"""Workers leave, come and grow on a real cluster. How fast is for `benchmarks.spot`."""

import pytest

from benchmarks.spot import rows


def test_a_drain_while_reducers_run_repeats_no_map_task(cluster):
    assert rows.drain(cluster).value == 0


@pytest.mark.soak
def test_a_job_with_no_count_grows_and_gives_workers_back_in_its_tail(cluster):
    job = rows.sleep(cluster, [(2, 0)] * 60 + [(40, 0)], 1, workers={"max": 4})
    pods = job.pods.values()

    def alive(moment):
        return sum(pod.created <= moment < pod.deleted for pod in pods)

    assert max(alive(pod.created) for pod in pods) == 4
    # The long task, and perhaps its backup.
    assert alive(max(pod.deleted for pod in pods) - 10) <= 2


@pytest.mark.soak
def test_only_a_task_that_runs_out_of_memory_gets_a_large_worker(cluster):
    row = rows.memory(cluster)
    assert row.value == 0
    assert row.details.endswith("from 256Mi it had 512Mi, 1024Mi")
