import pytest
import yaml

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


@pytest.fixture
def write_job(jobs):
    """Writes job.yaml where `cli` finds it."""

    def write(code=None, **spec):
        jobs.write({"job.yaml": yaml.safe_dump(jobs.manifest(code, **spec))})
        return jobs.folder / "job.yaml"

    return write
