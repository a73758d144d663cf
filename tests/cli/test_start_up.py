"""A small job's time is nearly all imports, so a run loads only what it needs, and that once."""

import json
import re
import sys
from collections import Counter

import pytest

from tests.cli.shell import Shell

HEAVY = """
aiohttp boto3 cloudpickle cryptography flask kopf kubernetes numpy pandas pyarrow requests rich
"""
REPORTING_CODE = """
import os, sys

def mapper(offset, line):
    yield repr(sys.flags.hash_randomization), 1
    yield repr(os.environ.get("PYDANTIC_DISABLE_PLUGINS")), 1
    yield repr(os.getcwd() in sys.path[:1]), 1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the fork server is a new program")
def test_a_text_job_imports_no_heavy_library_and_no_large_one_twice(project):
    shell = Shell(project.folder, PYTHONPROFILEIMPORTTIME="1")

    printed = shell("run", "job.yaml").err

    imports = Counter(re.findall(r"import time: .*\| +(\S+)$", printed, re.MULTILINE))
    assert not imports.keys() & HEAVY.split()
    assert [imports[name] for name in ("asyncio", "grpc", "pydantic")] == [1] * 3


@pytest.mark.parametrize("flags", [[], ["-E"]])
def test_tasks_are_the_same_however_the_command_was_started(jobs, flags):
    jobs.write({"in/lines.txt": "one\n"})
    manifest = jobs.manifest(REPORTING_CODE)
    shell = Shell(jobs.folder, [sys.executable, *flags, "-m", "mapreduce_operator.cli"])

    shell("run", "-", stdin=json.dumps(manifest))

    (part,) = (jobs.folder / "out").glob("part-*")
    assert part.read_text() == "0\t1\nNone\t1\nFalse\t1\n"
