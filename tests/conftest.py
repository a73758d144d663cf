import gc
import itertools
import os
import signal
from unittest import mock

import pytest
import yaml
from hypothesis import HealthCheck, settings

from tests.support.jobs import Jobs

# No cloud's library may look for credentials at a metadata address.
os.environ["AWS_EC2_METADATA_DISABLED"] = os.environ["NO_GCE_CHECK"] = "true"
os.environ["AZURE_TOKEN_CREDENTIALS"] = "EnvironmentCredential"
# A shell's background job ignores Ctrl-C, and the processes that tests interrupt would too.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Loading tests and libraries makes many objects and little garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_logfinish():
    """A job in this process ends with a walk of the heap, which skips what is frozen."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _no_waiting_for_the_disk():
    """Only a power cut could tell. The processes that tests start still wait."""
    with mock.patch.object(os, "fsync", os.fstat):
        yield


@pytest.fixture(scope="session", autouse=True)
def _private_run_folders(tmp_path_factory):
    os.environ["MAPREDUCE_HOME"] = str(tmp_path_factory.mktemp("mapreduce-home"))


@pytest.fixture
def jobs(tmp_path):
    with Jobs(tmp_path) as jobs:
        yield jobs


@pytest.fixture
def stage(tmp_path):
    """Plans a job, each in a folder of its own."""
    from tests.tasks.stage import Stage

    numbers = itertools.count()
    return lambda *args, **fields: Stage(tmp_path / f"job-{next(numbers)}", *args, **fields)


@pytest.fixture
def write_job(jobs):
    """Writes job.yaml in the folder of `jobs`."""

    def write(code=None, **spec):
        jobs.write({"job.yaml": yaml.safe_dump(jobs.manifest(code, **spec))})
        return jobs.folder / "job.yaml"

    return write


def pytest_make_parametrize_id(val, argname):
    """gzip's bytes hold the time, and parallel workers must agree on the tests' names."""
    return argname if isinstance(val, bytes) else None
