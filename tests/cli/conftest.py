import pytest

from mapreduce_operator.cli.starter import write_project
from tests.cli.shell import PreloadedShell


@pytest.fixture
def cli(tmp_path):
    return PreloadedShell(tmp_path)


@pytest.fixture
def project(tmp_path):
    """A shell in the folder that `mapreduce init demo` writes."""
    write_project(tmp_path / "demo")
    return PreloadedShell(tmp_path / "demo")
