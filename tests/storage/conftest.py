import pytest

from mapreduce.protocol.settings import Mounts
from mapreduce.storage import Storage
from tests.output.jobs import DiskFolder
from tests.support.s3 import bucket, pytest_itemcollected, s3_server  # noqa: F401


@pytest.fixture
def mounts(tmp_path):
    return Mounts(
        str(tmp_path), {"data": str(tmp_path / "claim")}, {"/srv": str(tmp_path / "node")}
    )


@pytest.fixture
def storage(mounts):
    return Storage(mounts, "here")


@pytest.fixture
def claim(tmp_path):
    folder = DiskFolder(tmp_path / "claim")
    folder.path = "pvc://data"
    return folder


@pytest.fixture
def node(tmp_path):
    folder = DiskFolder(tmp_path / "node")
    folder.path = "node:///srv"
    return folder


@pytest.fixture(params=["claim", "node", "bucket"])
def folder(request):
    return request.getfixturevalue(request.param)
