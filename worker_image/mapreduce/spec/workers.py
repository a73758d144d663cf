"""How many workers a job has, what their pods look like, and what is done when they fail."""

from typing import Any, Self

from pydantic import Field, model_validator

from mapreduce.spec.base import Duration, Model, Quantity, Schemaless
from mapreduce.spec.functions import ConfigMapReference

_WHOLE_JOB = "cannot differ from step to step: set it in spec.workers"


class Scratch(Model):
    """The node-local volume for intermediate data: an `emptyDir`, or an ephemeral claim."""

    size: Quantity | None = None
    """The most it may hold."""
    storage_class_name: str | None = Field(None, max_length=253)
    """Use an ephemeral claim of this class."""


class Workers(Model):
    """The pods, or on one machine the processes, that run tasks."""

    count: int | None = Field(None, ge=1, le=2000)
    """A fixed number. By default the number follows the work; on one machine, it is the cores."""
    max: int | None = Field(None, ge=1, le=2000)
    """The most that a job with no `count` grows to. By default the chart's, which is 10."""
    slots: int = Field(1, ge=1, le=256)
    """Tasks that each worker runs at once."""
    image: str | None = Field(None, min_length=1, max_length=512)
    """An image built from the operator's, which is the default."""
    resources: Schemaless | None = None
    """Requests and limits, as on a container."""
    max_memory: Quantity | None = None
    """A task that runs out of memory moves to a worker with twice as much, up to this."""
    env: list[Schemaless] | None = Field(None, max_length=100)
    """Environment variables, as on a container."""
    scratch: Scratch | None = None
    """The volume for intermediate data."""
    hadoop_config: ConfigMapReference | None = None
    """A ConfigMap with `core-site.xml` and `hdfs-site.xml`. On one machine, `HADOOP_CONF_DIR`."""
    template: Schemaless | None = None
    """A pod template to start from. The container named `worker` is the worker."""


class StepWorkers(Model):
    """What differs from the job's `workers` while one step runs."""

    count: int | None = Field(None, ge=1, le=2000)
    """A fixed number. `kubectl scale` and `--workers` change only the job's count."""
    max: int | None = Field(None, ge=1, le=2000)
    """The most that the step grows to, whatever the job's `count`."""
    slots: int | None = Field(None, ge=1, le=256)
    """Tasks that each worker runs at once."""
    resources: Schemaless | None = None
    """Each resource named here replaces both the job's request and its limit for it."""
    max_memory: Quantity | None = None
    """Replaces the job's."""
    env: list[Schemaless] | None = Field(None, max_length=100)
    """Added to the job's, by name."""
    scratch: Scratch | None = None
    """Replaces the job's."""
    template: Schemaless | None = None
    """Laid over the job's."""

    @model_validator(mode="before")
    @classmethod
    def _fields_can_differ(cls, given: Any) -> Any:
        for name in ("image", "hadoopConfig"):
            if isinstance(given, dict) and name in given:
                raise ValueError(f"{name} {_WHOLE_JOB}")
        return given

    @model_validator(mode="after")
    def _planning_sees_what_matters(self) -> Self:
        """The job's own workers fingerprint every step, from their libraries and variables."""
        match self.template:
            case {"spec": {"containers": list(containers)}}:
                for container in containers:
                    match container:
                        case {"name": "worker", "image": str()}:
                            raise ValueError(f"the worker's image in template {_WHOLE_JOB}")
        for variable in self.env or []:
            match variable:
                case {"name": name, "valueFrom": {"configMapKeyRef": dict()}}:
                    raise ValueError(f"env {name}, being from a ConfigMap, {_WHOLE_JOB}")
        return self


class Faults(Model):
    """Limits on failures."""

    max_attempts: int = Field(4, ge=1, le=100)
    """How often the job's code may fail in one task before the job fails."""
    task_timeout: Duration = "10m"
    """An attempt that makes no progress for this long has failed."""
    worker_timeout: Duration = "10s"
    """A worker that is silent for this long is dead."""
    backup_tasks: bool = True
    """Run a second copy of slow tasks near the end of each phase."""
    max_skipped_records: int = Field(0, ge=0, le=1_000_000)
    """How many bad records the whole job may skip."""
