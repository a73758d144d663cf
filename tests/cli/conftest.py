import pytest

from mapreduce_operator.cli.starter import write_project
from tests.cli.shell import Shell


@pytest.fixture
def cli(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def project(tmp_path):
    """A shell in the folder that `mapreduce init demo` writes."""
    write_project(tmp_path / "demo")
    return Shell(tmp_path / "demo")
