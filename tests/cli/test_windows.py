"""What needs no processes on this machine works on Windows. The tests on kind add a cluster."""

import pytest

from tests.cli import windows
from tests.cli.shell import Shell
from tests.support.soak import soak


@pytest.fixture
def on_windows(project):
    return Shell(project.folder, windows.MAPREDUCE)


def test_render_and_list_work(on_windows):
    assert on_windows("render", "job.yaml", "-o", "json").json
    assert on_windows("list", "-o", "json").json["items"] == []


def test_all_that_talks_to_a_cluster_can_be_imported(project):
    code = """
import importlib, pkgutil
from mapreduce_operator import submit
from mapreduce_operator.cli import job_text, print_parts, run_manifest, submit_manifest
from mapreduce_operator.client import cluster, output_files, retry
from mapreduce_operator.service import driver
from mapreduce_operator.ui import http_server
for module in pkgutil.iter_modules(cluster.__path__, cluster.__name__ + "."):
    importlib.import_module(module.name)
"""
    Shell(project.folder, windows.python(code))()


@pytest.mark.parametrize(
    "command",
    [
        "run job.yaml",
        "run job.yaml --sequential",
        soak("run job.yaml --sample 1"),
        "streaming -input data/input -output out -mapper cat",
        "validate job.yaml",
        "cat data/input",
    ],
)
def test_running_locally_says_that_it_needs_wsl(on_windows, command):
    assert "needs WSL" in on_windows(*command.split(), code=1).err
