from functools import partial

import pytest

from tests.output.jobs import DiskFolder, Job
from tests.support.clouds import azure, gcs  # noqa: F401
from tests.support.s3 import bucket, pytest_itemcollected, s3_server  # noqa: F401


@pytest.fixture
def disk(tmp_path):
    return DiskFolder(tmp_path / "results" / "out")


@pytest.fixture(
    params=["disk", "bucket", *(pytest.param(c, marks=pytest.mark.soak) for c in ("gcs", "azure"))]
)
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def job(folder, tmp_path):
    """Makes jobs that write to one folder, on each store in turn."""
    return partial(Job, folder, tmp_path)


@pytest.fixture
def disk_job(disk, tmp_path):
    return partial(Job, disk, tmp_path)
