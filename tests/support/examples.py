"""The examples, run from copies so that their output stays out of the repository."""

import shutil
from pathlib import Path

import mapreduce_operator
from tests.support.jobs import Result

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = sorted(manifest.parent.name for manifest in EXAMPLES.glob("*/job.yaml"))


def copy(name, destination):
    shutil.copytree(EXAMPLES / name, destination / name, ignore=shutil.ignore_patterns("output"))
    return destination / name


def run_copy(name, destination):
    folder = copy(name, destination)
    status = mapreduce_operator.run(folder / "job.yaml", sequential=True)
    return Result(status, folder / "data" / "output" / name, "").succeeded()
