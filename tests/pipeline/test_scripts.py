"""Pipelines as their users run them: from a script, a notebook and an editor."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import psutil
import pytest

from tests.support.examples import EXAMPLES
from tests.support.waiting import wait_until


def test_a_script_brings_its_classes_and_modules_and_leaves_nothing(script, jobs, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_HOME", str(jobs.folder / "home"))
    jobs.write(
        {
            "shop/__init__.py": "",
            "shop/prices.py": "from . import rates\ndef gross(net): return net * rates.TAX",
            "shop/rates.py": "import threading\nLOCK, TAX = threading.Lock(), 2",
            "late.py": "FEE = 1",
            "job.py": "def rounded(n): return float(n)",
        }
    )
    result = script("""
        import dataclasses, functools, sys
        import mapreduce_operator as mr
        assert not {"numpy", "pydantic", "cloudpickle"} & sys.modules.keys()
        import job
        from shop.prices import gross

        @dataclasses.dataclass
        class Order:
            total: float

        @functools.cache
        def fee(depth):
            import late
            return fee(depth - 1) if depth else late.FEE

        def charge(order):
            return Order(job.rounded(gross(order.total) + fee(2)))

        orders = mr.from_items([Order(2), Order(1)]).map(charge).sort_by("total").collect()
        assert orders == [Order(3), Order(5)], orders
    """)
    assert result.returncode == 0, result.stderr
    assert [path.name for path in (jobs.folder / "home").glob("*/*")] == []


def test_ctrl_c_stops_every_process(jobs):
    source = f"""
import pathlib, time
import mapreduce_operator as mr
def wait(_):
    pathlib.Path({str(jobs.folder / "started")!r}).touch()
    time.sleep(600)
try:
    mr.from_items([1]).map(wait).collect()
except KeyboardInterrupt:
    print("stopped", flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], text=True, **pipes) as process:
        wait_until((jobs.folder / "started").exists, "the task to start")
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "stopped\n"
        left = [each for each in children if each.is_running() and each.status() != "zombie"]
        process.communicate("\n")
    assert children and not left


def test_the_notebook_runs_under_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    folder = shutil.copytree(EXAMPLES / "notebook", tmp_path / "notebook")
    notebook = nbformat.read(folder / "visits.ipynb", as_version=4)
    failing = "visits.map(\n    lambda visit: visit.sight\n).take(1)"
    notebook.cells.append(nbformat.v4.new_code_cell(failing))
    nbclient.execute(notebook, cwd=str(folder), allow_errors=True)

    *cells, last = (cell for cell in notebook.cells if cell.cell_type == "code")
    outputs = [output for cell in cells for output in cell.outputs]
    assert [output for output in outputs if output.output_type == "error"] == []
    shown = [each.data["text/plain"] for each in outputs if each.output_type == "execute_result"]
    assert "[('docs.example', 4), ('shop.example', 3)]" in shown
    assert any("Visit(user='ada', site='shop.example', seconds=95)" in text for text in shown)
    assert "display_data" in [output.output_type for output in outputs]
    error, cell = last.outputs[-1], f"Cell In[{last.execution_count}]"
    assert error.ename == "JobFailed"
    assert f"in map(lambda), at {cell}, line 1, on the record Visit(" in error.evalue
    assert f'File "{cell}", line 2, in <lambda>\n    lambda visit: visit.sight' in error.evalue


@pytest.mark.soak
def test_types_flow_through_a_chain(tmp_path):
    """mypy takes half a minute with an empty cache. `make lint` checks the same file."""
    root = Path(__file__).parents[2]
    command = [sys.executable, "-m", "mypy", str(Path(__file__).with_name("typed_chain.py"))]
    checked = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_a_script_starts_its_job_without_waiting_for_numpy(script):
    result = script("""
        import sys
        import mapreduce_operator as mr
        mr.read("in").flat_map(str.split).group_by().count().manifest("out")
        assert "numpy" not in sys.modules
    """)
    assert result.returncode == 0, result.stderr
