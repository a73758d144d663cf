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
        ({"gpus": 2, "sharing_workers": 2, "ordinal": 1}, ["1"]),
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
    share = asked or max(1, machine_cores() // workers)
    # OpenBLAS never starts more threads than there are cores.
    assert threads == [min(share, machine_cores()), share, share]
    assert gpus in (["4,7"] if workers == 1 else ["4", "7"])


def test_a_job_of_plain_values_loads_neither_numpy_nor_arrow(jobs):
    code = """
        import atexit, pathlib, sys, uuid
        from mapreduce import task

        @atexit.register
        def report(path=pathlib.Path(task.params["here"], f"loaded-{uuid.uuid4()}")):
            path.write_text(" ".join({"numpy", "pyarrow"} & set(sys.modules)))

        def mapper(key, line):
            yield line, {"length": len(line)}

        def reducer(key, values):
            yield key, sum(value["length"] for value in values)
    """
    jobs.write({"in/a": "".join(f"{n % 2000}\n" for n in range(4000))})
    result = jobs.run(code, processes=2, params={"here": str(jobs.folder)}).succeeded()
    assert len(result.lines) == 2000
    assert {path.read_text() for path in jobs.folder.glob("loaded-*")} == {""}


def test_parquet_output_loads_arrow_with_its_first_rows_and_only_what_they_need(jobs):
    code = """
        import atexit, pathlib, sys
        from mapreduce import task

        @atexit.register
        def report(path=pathlib.Path(task.params["here"], "loaded")):
            path.write_text(" ".join({"pyarrow.parquet", "pyarrow.compute"} & set(sys.modules)))

        def mapper(key, line):
            assert "pyarrow" not in sys.modules
            yield None, {"line": line, "length": len(line)}
    """
    jobs.write({"in/a": "a\n"})
    output, params = {"path": "out", "format": "parquet"}, {"here": str(jobs.folder)}
    jobs.run(code, processes=1, output=output, params=params).succeeded()
    assert (jobs.folder / "loaded").read_text() == "pyarrow.parquet"


@pytest.mark.parametrize(
    ("kind", "later", "loaded"),
    [
        ("def", "import numpy.linalg", "numpy"),
        ("async def", "import numpy.linalg", "numpy"),
        ("async def", "import pyarrow.ipc", "numpy pyarrow"),
        ("async def", "import json", "nothing"),
    ],
)
def test_libraries_that_the_code_may_import_too_are_loaded_before_calls_overlap(
    jobs, kind, later, loaded
):
    code = f"""
        import sys

        {kind} mapper(key, line):
            yield None, " ".join(sorted({{"numpy", "pyarrow"}} & set(sys.modules))) or "nothing"
            {later}
    """
    jobs.write({"in/a": "a\n"})
    steps = [{"mapper": {"function": "mapper", "concurrency": 2}}]
    assert jobs.run(code, processes=1, steps=steps).succeeded().lines == [loaded]
