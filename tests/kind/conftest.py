"""One cluster for the whole run, and a namespace for each test."""

import os
import uuid
from pathlib import Path

import pytest
import yaml

from tests.cli.shell import Shell
from tests.support.jobs import Jobs
from tests.support.kind.cluster import Cluster
from tests.support.kind.commands import PROGRAMS, CommandError, run
from tests.support.kind.cues import clean_run
from tests.support.kind.installation import Installation
from tests.support.kind.space import Space
from tests.support.programs import missing, require


def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker(pytest.mark.kind)
        # The first test also waits for the cluster.
        item.add_marker(pytest.mark.timeout(1800))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception:
        if (cluster := item.funcargs.get("cluster")) and cluster.answers():
            for space in item.stash.get(_SPACES, []):
                print(space.describe())
            print(Installation(cluster).logs("--tail=40", "--ignore-errors"))
        raise


_SPACES = pytest.StashKey()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """With the operator installed."""
    require(*PROGRAMS)
    try:
        run("docker", "info")
    except CommandError:
        missing("a Docker engine that is running")
    if folder := os.environ.get("MAPREDUCE_KIND"):
        yield Cluster.standing(folder)
        return
    cluster = Cluster(tmp_path_factory.mktemp("kind"), f"mapreduce-{uuid.uuid4().hex[:6]}")
    try:
        cluster.create()
        Installation(cluster).install()
        yield cluster
    finally:
        cluster.delete()


@pytest.fixture(scope="session")
def operator(cluster):
    return Installation(cluster)


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    """What a `CuedJob` gives on one machine when nothing goes wrong."""
    return clean_run(Jobs(tmp_path_factory.mktemp("clean")))


@pytest.fixture
def new_space(request, cluster):
    spaces = request.node.stash.setdefault(_SPACES, [])

    def make(**options):
        spaces.append(Space(cluster, **options))
        return spaces[-1]

    yield make
    for space in spaces:
        space.delete()


@pytest.fixture
def space(new_space):
    """It enforces Pod Security `restricted`."""
    return new_space()


@pytest.fixture
def shell(cluster, space, tmp_path):
    """Its kubeconfig's namespace is the test's."""
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = space.name
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    return Shell(tmp_path, KUBECONFIG=str(tmp_path / "kubeconfig"))
