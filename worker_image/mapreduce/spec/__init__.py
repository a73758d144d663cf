"""The job's models: the one definition of a manifest, from which the CRD is generated."""

from mapreduce.spec.cache import Cache
from mapreduce.spec.data import Column, Folder, Input, Output
from mapreduce.spec.functions import (
    Code,
    ConfigMapReference,
    Function,
    Mapper,
    Partitioner,
    Reducer,
)
from mapreduce.spec.job_spec import JobSpec
from mapreduce.spec.steps import Repeat, Step
from mapreduce.spec.workers import Faults, Scratch, StepWorkers, Workers

__all__ = [
    "Cache",
    "Code",
    "Column",
    "ConfigMapReference",
    "Faults",
    "Folder",
    "Function",
    "Input",
    "JobSpec",
    "Mapper",
    "Output",
    "Partitioner",
    "Reducer",
    "Repeat",
    "Scratch",
    "Step",
    "StepWorkers",
    "Workers",
]
