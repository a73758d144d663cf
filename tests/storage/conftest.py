from types import SimpleNamespace

import pytest

from mapreduce.protocol.settings import Mounts
from mapreduce.storage import Storage, retrying
from tests.output.jobs import DiskFolder
from tests.support.clouds import azure, gcs  # noqa: F401
from tests.support.s3 import bucket, pytest_itemcollected, s3_server  # noqa: F401
from tests.support.web import hub, plain_site, site  # noqa: F401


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


@pytest.fixture
def pauses(monkeypatch):
    """The seconds between the tries of a request, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr(retrying, "time", SimpleNamespace(sleep=noted.append))
    return noted


@pytest.fixture(params=["claim", "node", "bucket", "gcs", "azure", "hub"])
def folder(request):
    return request.getfixturevalue(request.param)
