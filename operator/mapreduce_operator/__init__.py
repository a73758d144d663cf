"""MapReduce on a Kubernetes cluster and on one machine.

From Python, start a pipeline with `read`, or give a manifest to `run` or `submit`.
"""

TYPE_CHECKING = False  # Importing `typing` would delay every run.
if TYPE_CHECKING:
    from typing import Any

    from mapreduce.spec import JobSpec as JobSpec
    from mapreduce_operator.api.resource import ManifestError as ManifestError
    from mapreduce_operator.api.resource import MapReduceJob as MapReduceJob
    from mapreduce_operator.api.resource import Metadata as Metadata
    from mapreduce_operator.api.status import JobStatus as JobStatus
    from mapreduce_operator.client.errors import CommandError as CommandError
    from mapreduce_operator.client.python_api import JobFailed as JobFailed
    from mapreduce_operator.client.python_api import run as run
    from mapreduce_operator.client.python_api import submit as submit
    from mapreduce_operator.pipeline.dataset import Dataset as Dataset
    from mapreduce_operator.pipeline.dataset import Groups as Groups
    from mapreduce_operator.pipeline.running import cluster as cluster
    from mapreduce_operator.pipeline.running import here as here
    from mapreduce_operator.pipeline.sources import from_items as from_items
    from mapreduce_operator.pipeline.sources import read as read

# Loaded on first use, since every command and the operator import this package.
_MODULES = {
    "CommandError": "mapreduce_operator.client.errors",
    "Dataset": "mapreduce_operator.pipeline.dataset",
    "Groups": "mapreduce_operator.pipeline.dataset",
    "JobFailed": "mapreduce_operator.client.python_api",
    "JobSpec": "mapreduce.spec",
    "JobStatus": "mapreduce_operator.api.status",
    "ManifestError": "mapreduce_operator.api.resource",
    "MapReduceJob": "mapreduce_operator.api.resource",
    "Metadata": "mapreduce_operator.api.resource",
    "cluster": "mapreduce_operator.pipeline.running",
    "from_items": "mapreduce_operator.pipeline.sources",
    "here": "mapreduce_operator.pipeline.running",
    "read": "mapreduce_operator.pipeline.sources",
    "run": "mapreduce_operator.client.python_api",
    "submit": "mapreduce_operator.client.python_api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
