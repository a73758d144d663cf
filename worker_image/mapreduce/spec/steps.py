"""One step of a job: a map phase, and unless it is map-only, a shuffle and a reduce phase."""

from collections.abc import Iterable, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from mapreduce.spec.base import Model, rules
from mapreduce.spec.data import Input
from mapreduce.spec.functions import Function, Mapper, Partitioner, Reducer
from mapreduce.spec.streaming import Streaming
from mapreduce.spec.workers import StepWorkers

MAX_PARTITIONS = 50_000
_SHUFFLE_FIELDS = ("combiner", "partitioner", "groupBy", "order", "partitions")
_NEEDS_REDUCER = (
    f"{', '.join(_SHUFFLE_FIELDS)} need a shuffle, which a map-only step lacks: "
    "add reducer: {builtin: identity}"
)
_NEEDS_WHILE = "atMax applies only together with while"


class Repeat(Model):
    model_config = rules(("has(self.while) || !has(self.atMax)", _NEEDS_WHILE))

    max: int = Field(ge=1, le=10_000)
    """The most rounds to run."""
    while_: str | None = Field(None, alias="while", min_length=1, max_length=100)
    """A counter. The step ends after a round that leaves it at zero."""
    at_max: Literal["fail", "stop"] | None = None
    """What happens if round `max` leaves the counter above zero. By default the job fails; with
    `stop`, that round's output is the step's."""
    after: str | None = Field(None, min_length=1, max_length=63)
    """An earlier step. A round is then all the steps after it, up to this one, and from the second
    round on, their inputs that name it read this step's output from the round before."""

    @model_validator(mode="after")
    def _at_max_needs_a_counter(self) -> Self:
        if self.at_max and self.while_ is None:
            raise ValueError(_NEEDS_WHILE)
        return self


class Step(Model):
    """One MapReduce."""

    model_config = rules(
        (
            "has(self.reducer) || !("
            + " || ".join(f"has(self.{field})" for field in _SHUFFLE_FIELDS)
            + ")",
            _NEEDS_REDUCER,
        )
    )

    name: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=63)
    """What `step://NAME` and the status call this step. `step-1`, `step-2` and so on by default."""
    inputs: list[Input] | None = Field(None, min_length=1, max_length=32)
    """By default the step before this one, and for the first step the job's inputs."""
    mapper: Mapper | None = None
    """Turns each record into pairs. By default records pass through unchanged."""
    combiner: Function | None = None
    """Shrinks a map task's output. It runs zero or more times and must keep its key."""
    reducer: Reducer | None = None
    """Gets each key with all its values. Without one the step is map-only."""
    partitioner: Partitioner | None = None
    """`{builtin: hash}` by default."""
    group_by: int | None = Field(None, ge=1, le=32)
    """Group by this many leading items of tuple keys. Values come in the whole key's order."""
    order: list[Literal["asc", "desc"]] | None = Field(None, min_length=1, max_length=32)
    """The direction for each item of the key."""
    partitions: int | None = Field(None, ge=1, le=MAX_PARTITIONS)
    """The number of reduce tasks."""
    disjoint_keys: bool | None = None
    """Allow inputs whose keys have no type in common, which otherwise fail as a mistaken join."""
    repeat: Repeat | None = None
    """Run the step again and again on its own output."""
    streaming: Streaming | None = None
    """How commands are run, and how their lines become keys and are sorted."""
    cache: bool | None = None
    """With `false`, the step runs every time, though the job has a cache."""
    workers: StepWorkers | None = None
    """Laid over the job's `workers` for this step, so that only its pods hold a GPU, say."""

    def mapper_command(self, source: Input) -> str | None:
        mapper = source.mapper or self.mapper
        return mapper.command if mapper else None

    def has_command(self, inputs: Iterable[Input]) -> bool:
        later = (self.combiner, self.reducer)
        return any(map(self.mapper_command, inputs)) or any(f and f.command for f in later)

    def check_commands(self, inputs: Iterable[Input]) -> None:
        """Raises a `ValueError` that starts with a field's name."""
        streaming = self.streaming
        divides_lines = self.reducer and self.reducer.command and self.reducer.stateless
        if any(source.limit and self.mapper_command(source) for source in inputs):
            raise ValueError("mapper is a command, whose input can have no limit")
        if not self.has_command(inputs):
            if streaming:
                raise ValueError("streaming applies only to a step with a command")
        elif self.group_by or self.order:
            field = "groupBy" if self.group_by else "order"
            raise ValueError(
                f"{field} does not apply to a command's lines: use streaming.partitionBy and sortBy"
            )
        elif streaming and self.partitioner and streaming.partition_by is not None:
            raise ValueError("partitioner and streaming.partitionBy: set one, not both")
        elif streaming and not self.reducer and (streaming.partition_by or streaming.sort_by):
            raise ValueError(
                "streaming.partitionBy and sortBy need a shuffle: add reducer: {builtin: identity}"
            )
        elif streaming and (streaming.partition_by or streaming.sort_by) and divides_lines:
            raise ValueError(
                "reducer.stateless: with streaming.partitionBy or sortBy, only the command knows "
                "which lines belong together, so it cannot be divided"
            )

    @model_validator(mode="after")
    def _shuffle_settings_need_a_reducer(self) -> Self:
        settings = (self.combiner, self.partitioner, self.group_by, self.order, self.partitions)
        if self.reducer is None and any(setting is not None for setting in settings):
            raise ValueError(_NEEDS_REDUCER)
        return self


def step_names(steps: Sequence[Step]) -> list[str]:
    return [step.name or f"step-{number}" for number, step in enumerate(steps, 1)]


def round_steps(steps: Sequence[Step] | None, index: int) -> range:
    """The steps that run in one round with this one: itself alone, except under `repeat.after`."""
    for last, step in enumerate(steps or ()):
        if steps and last >= index and step.repeat and step.repeat.after:
            first = step_names(steps).index(step.repeat.after) + 1
            if first <= index:
                return range(first, last + 1)
    return range(index, index + 1)


def check_loops(steps: Sequence[Step]) -> None:
    names = step_names(steps)
    for index, step in enumerate(steps):
        if after := step.repeat and step.repeat.after:
            if after not in names[:index]:
                raise ValueError(f"steps[{index}].repeat.after: no earlier step is named {after}")
            if any(inner.repeat for inner in steps[names.index(after) + 1 : index]):
                raise ValueError(f"steps[{index}].repeat.after: a loop cannot hold another")
