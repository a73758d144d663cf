import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mapreduce.errors import JobError
from mapreduce.usercode.main_guard import importing_code, refuse_to_start_from_an_import
from tests.support.soak import soak

SCRIPT = """
import pathlib, mapreduce_operator

def mapper(_, line):
    yield line, 1

# Were the job not refused, this would stop it at the third copy.
with open({folder!r} + "/starts", "a") as starts:
    starts.write("x")
    assert starts.tell() < 3, "it started again"

spec = dict(
    code=dict(file={folder!r} + "/script.py"),
    inputs=[dict(path={folder!r} + "/in")],
    output=dict(path={folder!r} + "/out"),
)
mapreduce_operator.run(dict(metadata=dict(name="job"), spec=spec), workers=1, sequential={flag})
"""


@pytest.mark.parametrize("sequential", [False, soak(True)])
def test_a_script_that_starts_its_job_on_import_is_told_of_the_guard(jobs, sequential):
    jobs.write({"in": "a", "script.py": SCRIPT.format(folder=str(jobs.folder), flag=sequential)})
    command = [sys.executable, "script.py"]
    ended = subprocess.run(command, cwd=jobs.folder, capture_output=True, text=True, check=False)
    assert ended.returncode == 1
    assert 'under `if __name__ == "__main__":`' in ended.stderr
    assert (jobs.folder / "starts").read_text() == "xx"


def test_only_threads_from_before_an_import_may_start_a_job_during_it():
    with ThreadPoolExecutor(1) as earlier, ThreadPoolExecutor(1) as later:
        earlier.submit(refuse_to_start_from_an_import).result()
        with importing_code():
            assert earlier.submit(refuse_to_start_from_an_import).exception() is None
            assert isinstance(later.submit(refuse_to_start_from_an_import).exception(), JobError)
