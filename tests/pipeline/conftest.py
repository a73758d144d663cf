import subprocess
import sys
import textwrap

import pytest

import mapreduce_operator as mr


@pytest.fixture(autouse=True)
def _in_this_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mr.here(sequential=True, progress=False, faults={"max_attempts": 1}):
        yield


@pytest.fixture
def script(jobs):
    """Runs a script with no `__main__` guard, and so with real workers."""

    def run(source):
        jobs.write({"script.py": textwrap.dedent(source).lstrip()})
        return subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)

    return run
