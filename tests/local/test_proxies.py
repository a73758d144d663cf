"""On macOS a forked process must not ask the system for its proxies."""

import os
import sys
import urllib.request

import pytest

from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from mapreduce_operator.local.worker_processes import ForkServer

PROXY = "http://127.0.0.1:9"
LOOPBACK = {"no": "localhost,127.0.0.1,::1"}
CODE = """
    import urllib.request

    def mapper(key, value):
        yield from urllib.request.getproxies_environment().items()
"""


@pytest.mark.parametrize(
    ("system", "variables", "seen"),
    [
        ({}, {}, LOOPBACK),
        ({"https": PROXY}, {}, LOOPBACK | {"https": PROXY}),
        ({"https": PROXY}, {"HTTP_PROXY": PROXY}, {"http": PROXY}),
    ],
)
def test_slots_find_proxies_in_their_environment(jobs, monkeypatch, system, variables, seen):
    """Python asks the system only when the environment names none."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with monkeypatch.context() as macos:
        macos.setattr(sys, "platform", "darwin")
        macos.setattr(urllib.request, "getproxies", lambda: system)
        fork_server = ForkServer()
    jobs.write({"in": "a\n"})
    job = MapReduceJob.from_manifest(jobs.manifest(CODE))
    run_request(LocalRequest(job, jobs.folder, workers=1), RunListener(), fork_server)
    lines = (jobs.folder / "out/part-00000").read_text().splitlines()
    assert dict(map(str.split, lines)) == seen
