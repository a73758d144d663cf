from tests.master.driven_master import DrivenMaster


def test_scaling_leaves_a_steps_own_count_alone_also_for_a_new_master():
    job = DrivenMaster(["a", "b"], 1, steps=[{"workers": {"count": 3}}, {}])
    job.edit(workers={"count": 7})
    job.restart()
    assert job.master.demand().count == 3
    (mapping,) = (worker for worker in job.tasks if job.running(worker))
    job.finish(mapping)
    job.wait(1)
    assert job.master.job.progress.step == 1
    assert job.master.demand().count == 7
    assert not job.dismissed
