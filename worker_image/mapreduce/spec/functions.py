"""A job's code, and the ways a step names a piece of it."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_snake

from mapreduce.spec.base import Model, PathText, PythonName, rules


def _exactly_one(*fields: str) -> tuple[str, str]:
    present = ", ".join(f"has(self.{field})" for field in fields)
    return f"[{present}].exists_one(x, x)", f"set exactly one of {', '.join(fields)}"


class _OneOf(Model):
    alternatives: ClassVar[tuple[str, ...]]

    @model_validator(mode="after")
    def _has_exactly_one(self) -> Self:
        if sum(getattr(self, to_snake(name)) is not None for name in self.alternatives) != 1:
            raise ValueError(_exactly_one(*self.alternatives)[1])
        return self


class ConfigMapReference(Model):
    name: str = Field(min_length=1, max_length=253)
    """The ConfigMap's name, in the job's namespace."""


class Code(_OneOf):
    """Where the job's Python comes from."""

    alternatives = ("inline", "configMap", "module", "file")
    model_config = rules(
        (
            "!has(self.file)",
            "code.file names a file on your machine: use `mapreduce submit` or "
            "`mapreduce render`, which pack it",
        ),
        _exactly_one(*alternatives),
    )

    inline: str | None = Field(None, max_length=80_000)
    """The source itself."""
    config_map: ConfigMapReference | None = None
    """A ConfigMap whose `job.py` is the source. Its other keys can be imported."""
    module: PythonName | None = None
    """A module in the workers' image."""
    file: PathText | None = None
    """A file beside the manifest. The command line packs it; the API server refuses it."""
    requirements: list[Annotated[str, Field(max_length=512)]] | None = Field(None, max_length=100)
    """Packages that each worker installs, written as for pip."""


class Function(_OneOf):
    """A combiner."""

    alternatives = ("function", "builtin", "command")
    model_config = rules(_exactly_one(*alternatives))

    function: PythonName | None = None
    """A function or class in the job's code."""
    builtin: Literal["identity", "sum", "min", "max"] | None = None
    """A function that needs no code."""
    command: str | None = Field(None, min_length=1, max_length=8192)
    """Shell text that follows the Hadoop Streaming protocol."""


CALL_FIELDS = ("concurrency", "rateLimit", "retries")
"""They change how a function is called, and not what it gives."""
_CALLS_NEED_FUNCTION = (
    "has(self.function) || !(" + " || ".join(f"has(self.{name})" for name in CALL_FIELDS) + ")",
    f"{', '.join(CALL_FIELDS)} need a function",
)


class Reducer(Function):
    """A reducer."""

    model_config = rules(_exactly_one(*Function.alternatives), _CALLS_NEED_FUNCTION)

    concurrency: int | None = Field(None, ge=1, le=10_000)
    """The calls in flight in each slot: 16 by default for an `async def`, and otherwise 1. A plain
    function then runs on this many threads."""
    rate_limit: str | None = Field(None, pattern=r"^[1-9][0-9]{0,5}/[sm]$", max_length=8)
    """The most calls that the whole job makes in a second or a minute: `50/s`, or `600/m`."""
    retries: int | None = Field(None, ge=0, le=100)
    """How often a call that raises is made again, with backoff, before its failure counts."""
    stateless: bool | None = None
    """Whether the code carries nothing from one record to the next, so that a slow task may be
    divided and resumed. By default true for a function, and false for a class or a command. A
    stateless class is made once for each slot, and a stateless command runs many times in a
    task."""

    @model_validator(mode="after")
    def _calls_need_a_function(self) -> Self:
        is_set = any(getattr(self, to_snake(name)) is not None for name in CALL_FIELDS)
        if is_set and self.function is None:
            raise ValueError(_CALLS_NEED_FUNCTION[1])
        return self


class Mapper(Reducer):
    """A mapper."""

    model_config = rules(
        _exactly_one(*Function.alternatives),
        _CALLS_NEED_FUNCTION,
        ("!has(self.batchSize) || has(self.function)", "batchSize needs a function"),
        ("!has(self.builtin) || self.builtin == 'identity'", "the only builtin mapper is identity"),
    )

    batch_size: int | None = Field(None, ge=1, le=10_000_000)
    """Call the function with a `pyarrow.RecordBatch` of at most this many rows."""

    @model_validator(mode="after")
    def _fits_a_mapper(self) -> Self:
        if self.batch_size is not None and self.function is None:
            raise ValueError("batchSize needs a function")
        if self.builtin not in (None, "identity"):
            raise ValueError("the only builtin mapper is identity")
        return self


class Partitioner(_OneOf):
    """Chooses the reduce task for a key."""

    alternatives = ("function", "builtin")
    model_config = rules(_exactly_one(*alternatives))

    function: PythonName | None = None
    """A function of the key and the number of partitions that returns an int."""
    builtin: Literal["hash", "range"] | None = None
    """`hash`, or `range`, which samples the keys so that the parts concatenate in key order."""
