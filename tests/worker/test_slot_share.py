import json

import pytest

from mapreduce.protocol.settings import Mounts, WorkerSettings, machine_cores
from mapreduce.protocol.work import JobIdentity
from mapreduce.worker import slot_share


def shares(name, given=None, gpus=0, **fields):
    settings = WorkerSettings(JobIdentity("", "job", "uid"), "1-0", "", "", Mounts("/"), **fields)
    return [
        slot_share.variables_for(settings, slot, given or {}, gpus).get(name)
        for slot in range(settings.slots)
    ]


@pytest.mark.parametrize(
    ("fields", "threads"),
    [
        ({"cores": 8, "slots": 2}, "4"),
        ({"cores": 0.5}, "1"),
        ({"cores": 100}, "16"),
        ({"sharing_workers": 5}, "3"),
        ({"given": {"OMP_NUM_THREADS": "6,2"}}, "6"),
        ({"given": {"OMP_NUM_THREADS": "6", "MKL_NUM_THREADS": "7"}}, "7"),
    ],
)
def test_threads_are_a_share_of_the_cores_unless_the_user_set_them(monkeypatch, fields, threads):
    monkeypatch.setattr(slot_share, "machine_cores", lambda: 16)
    assert set(shares("MKL_NUM_THREADS", **fields)) == {threads}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"slots": 2}, [None, None]),
        ({"gpus": 4}, ["0,1,2,3"]),
        ({"gpus": 4, "slots": 2}, ["0,2", "1,3"]),
        ({"gpus": 2, "slots": 3}, ["0", "1", "0"]),
        ({"gpus": 2, "sharing_workers": 2, "position": 1}, ["1"]),
        ({"gpus": 8, "slots": 2, "given": {"CUDA_VISIBLE_DEVICES": "5,GPU-a"}}, ["5", "GPU-a"]),
        ({"gpus": 8, "slots": 2, "given": {"CUDA_VISIBLE_DEVICES": ""}}, ["", ""]),
    ],
)
def test_slots_share_the_gpus(fields, expected):
    assert shares("CUDA_VISIBLE_DEVICES", **fields) == expected


REPORTS = """
    import json, subprocess, pyarrow, threadpoolctl

    def mapper(key, line):
        (blas,) = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        child = subprocess.getoutput("echo $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES").split()
        yield None, json.dumps([blas["num_threads"], pyarrow.cpu_count(), int(child[0]), child[1]])
"""


@pytest.mark.parametrize(("workers", "asked"), [(1, None), (2, None), (2, 3)])
def test_the_share_reaches_blas_arrow_and_child_processes(jobs, monkeypatch, workers, asked):
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    jobs.write({"in/a": "a\n"})
    env = [{"name": "OMP_NUM_THREADS", "value": str(asked)}] if asked else []
    (line,) = jobs.run(REPORTS, processes=workers, workers={"env": env}).succeeded().lines
    *threads, gpus = json.loads(line)
    assert threads == [asked or max(1, machine_cores() // workers)] * 3
    assert gpus in (["4,7"] if workers == 1 else ["4", "7"])


def test_a_slot_that_cannot_take_its_share_says_why(jobs, monkeypatch):
    jobs.write({"in": "a\n", "library/threadpoolctl.py": "raise ImportError('damaged library')"})
    monkeypatch.setenv("PYTHONPATH", str(jobs.folder / "library"))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    result = jobs.run(REPORTS, processes=1, faults={"maxAttempts": 1}).failed()
    assert "damaged library" in result.log and "take_share" in result.log
