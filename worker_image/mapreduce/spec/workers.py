"""How many workers a job has, what their pods look like, and what is done when they fail."""

from pydantic import Field

from mapreduce.spec.base import Duration, Model, Quantity, Schemaless
from mapreduce.spec.functions import ConfigMapReference


class Scratch(Model):
    """The node-local volume for intermediate data: an `emptyDir`, or an ephemeral claim."""

    size: Quantity | None = None
    """The most it may hold."""
    storage_class_name: str | None = Field(None, max_length=253)
    """Use an ephemeral claim of this class."""


class Workers(Model):
    """The pods, or on one machine the processes, that run tasks."""

    count: int | None = Field(None, ge=1, le=2000)
    """How many. By default 2, or as many as the input's nodes need; on one machine, the cores."""
    slots: int = Field(1, ge=1, le=256)
    """Tasks that each worker runs at once."""
    image: str | None = Field(None, min_length=1, max_length=512)
    """An image built from the operator's, which is the default."""
    resources: Schemaless | None = None
    """Requests and limits, as on a container."""
    env: list[Schemaless] | None = Field(None, max_length=100)
    """Environment variables, as on a container."""
    scratch: Scratch | None = None
    """The volume for intermediate data."""
    hadoop_config: ConfigMapReference | None = None
    """A ConfigMap with `core-site.xml` and `hdfs-site.xml`. On one machine, `HADOOP_CONF_DIR`."""
    template: Schemaless | None = None
    """A pod template to start from. The container named `worker` is the worker."""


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
