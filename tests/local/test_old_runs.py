"""The runs that this machine keeps."""

import os
from concurrent.futures import ThreadPoolExecutor

from mapreduce_operator.local.run_folder import RUNS_KEPT, RunFolder, forget_old_runs, runs_folder


def test_jobs_that_end_together_keep_only_the_latest_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_HOME", str(tmp_path))
    runs = [RunFolder(runs_folder() / f"run-{age}") for age in range(RUNS_KEPT + 300)]
    for age, run in enumerate(runs):
        run.logs.mkdir(parents=True)
        (run.path / "job.json").touch()
        os.utime(run.path / "job.json", (0, 10_000 - age))
    with ThreadPoolExecutor(8) as pool:
        for ending in [pool.submit(forget_old_runs) for _ in range(8)]:
            ending.result()
    forget_old_runs()
    assert RunFolder.all() == runs[:RUNS_KEPT]
