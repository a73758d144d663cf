"""The `spec` of a MapReduceJob."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Self

from pydantic import Field, model_validator

from mapreduce.spec.base import Model, PathText, rules
from mapreduce.spec.cache import Cache
from mapreduce.spec.data import Input, Output
from mapreduce.spec.functions import Code, Mapper
from mapreduce.spec.paths import INPUT_SCHEMES, Location, expand_params
from mapreduce.spec.s3 import S3
from mapreduce.spec.steps import MAX_PARTITIONS, Step, check_loops, step_names
from mapreduce.spec.workers import Faults, Workers

_NEEDS_INPUTS = "set inputs on the job or on its first step, not both"


class JobSpec(Model):
    """What to compute, from what, and with which workers."""

    model_config = rules(
        (
            "has(self.inputs) != (has(self.steps) && has(self.steps[0].inputs))",
            _NEEDS_INPUTS,
        ),
        ("has(self.code) || has(self.steps)", "set code, or list steps that need none"),
    )

    code: Code | None = None
    """The job's Python. Not needed when steps use only builtins and commands."""
    params: dict[str, str] | None = None
    """Strings for `task.params`, and for `$(NAME)` in paths."""
    files: dict[str, PathText] | None = None
    """Files that each worker fetches into the tasks' working folder: name to path."""
    inputs: list[Input] | None = Field(None, min_length=1, max_length=32)
    """What the first step reads."""
    output: Output
    """Where the last step writes."""
    steps: list[Step] | None = Field(None, min_length=1, max_length=32)
    """By default one step, of the code's `mapper`, `combiner`, `reducer` and `partitioner`."""
    partitions: int | None = Field(None, ge=1, le=MAX_PARTITIONS)
    """The number of reduce tasks in each step. By default this follows the input's size."""
    cache: Cache | None = None
    """Keep finished work there, and run only what has changed since."""
    workers: Workers = Field(default_factory=Workers)
    """The workers."""
    faults: Faults = Field(default_factory=Faults)
    """Limits on failures."""
    suspend: bool = False
    """Pause the job: free every worker, and keep what is finished."""
    active_deadline_seconds: int | None = Field(None, ge=1)
    """Fail the job this long after it started or was last resumed."""
    ttl_seconds_after_finished: int | None = Field(None, ge=0)
    """Delete the resource this long after the job ends. Its output stays."""
    retry: int = Field(0, ge=0)
    """Raise this number to run a failed job again. Finished steps are kept if unchanged."""

    def step_names(self) -> list[str]:
        return step_names(self.steps or [Step()])

    def step_inputs(self, index: int) -> list[Input]:
        """What a step reads, with the defaults filled in."""
        if self.steps and (listed := self.steps[index].inputs):
            return listed
        if index == 0:
            return self.inputs or []
        return [Input(path=f"step://{self.step_names()[index - 1]}")]

    def locate(self, path: str) -> Location:
        """A path of this manifest, with its parameters expanded."""
        return Location.parse(expand_params(path, self.params or {}))

    def all_inputs(self) -> Iterator[tuple[str, int, Input]]:
        """Every input, with its field's name and its step's index."""
        for step in range(len(self.step_names())):
            owner = f"steps[{step}]." if self.steps and self.steps[step].inputs else ""
            for index, source in enumerate(self.step_inputs(step)):
                yield f"{owner}inputs[{index}]", step, source

    def all_paths(self) -> Iterator[tuple[str, str]]:
        """Every path as it is written, with its field's name."""
        for field, _, source in self.all_inputs():
            yield f"{field}.path", source.path
            if source.path_list:
                yield f"{field}.list", source.path_list
        for name, path in (self.files or {}).items():
            yield f"files.{name}", path
        yield "output.path", self.output.path
        if self.cache:
            yield "cache.path", self.cache.path

    def written_paths(self) -> dict[str, Location]:
        """By field, where the job writes."""
        fields = {"output.path": self.output, "cache.path": self.cache}
        return {name: self._locate_field(name, p.path) for name, p in fields.items() if p}

    def s3_settings(self) -> dict[str, S3 | None]:
        """Of each input, the output and the cache, by how their paths start. Empty if none has."""
        fields: list[tuple[str, Input | Output | Cache]] = [(f, i) for f, _, i in self.all_inputs()]
        fields += [("cache", self.cache)] if self.cache else []
        found: dict[str, S3 | None] = {}
        for field, each in [*fields, ("output", self.output)]:
            location = self.locate(each.path)
            if location.scheme == "s3":
                start = (str(location).rstrip("/") + "/").partition("*")[0]
                if found.setdefault(start, each.s3) != each.s3:
                    raise ValueError(f"{field}.s3 differs from that of another path in {start}")
            elif each.s3:
                raise ValueError(f"{field}.s3 applies only to s3:// paths")
        return found if any(found.values()) else {}

    def s3_secrets(self) -> list[str]:
        return sorted({own.secret for own in self.s3_settings().values() if own and own.secret})

    def _locate_field(self, field: str, path: str) -> Location:
        try:
            return self.locate(path)
        except ValueError as error:
            raise ValueError(f"{field}: {error}") from None

    @model_validator(mode="after")
    def _steps_connect(self) -> Self:
        if bool(self.inputs) == bool(self.steps and self.steps[0].inputs):
            raise ValueError(_NEEDS_INPUTS)
        names = self.step_names()
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"steps[{index}].name: two steps are named {name}")
        check_loops(self.steps or [])
        for field, step, source in self.all_inputs():
            location = self._locate_field(f"{field}.path", source.path)
            if location.scheme != "step":
                continue
            if location.authority not in names[:step]:
                raise ValueError(f"{field}.path: no earlier step is named {location.authority}")
            if extra := source.to_manifest().keys() - {"path", "mapper", "splitSize"}:
                raise ValueError(f"{field}.{min(extra)} does not apply to a step's output")
        return self

    @model_validator(mode="after")
    def _paths_fit_their_use(self) -> Self:
        for field, written in self.written_paths().items():
            if written.scheme in INPUT_SCHEMES:
                raise ValueError(f"{field}: {written.scheme}:// is for input only")
        for field, _, source in self.all_inputs():
            for path in (source.path_list, source.path) if source.path_list else ():
                location = self._locate_field(f"{field}.list", path)
                if location.scheme in ("node", "step") or "*" in location.path:
                    raise ValueError(f"{field}.list does not go with a glob, node:// or step://")
        self.s3_settings()
        for name, path in (self.files or {}).items():
            parts = PurePosixPath(name).parts
            if not parts or name.startswith("/") or ".." in parts:
                raise ValueError(f"files: {name!r} must be a name inside the working folder")
            if self._locate_field(f"files.{name}", path).scheme == "step":
                raise ValueError(f"files.{name}: a step's output is not a file")
        return self

    @model_validator(mode="after")
    def _commands_fit_their_steps(self) -> Self:
        for index, step in enumerate(self.steps or []):
            try:
                step.check_commands(self.step_inputs(index))
            except ValueError as error:
                raise ValueError(f"steps[{index}].{error}") from None
        return self

    @model_validator(mode="after")
    def _functions_have_code(self) -> Self:
        if self.code is not None:
            return self
        if self.steps is None:
            raise ValueError("set code, or list steps that need none")
        for field, _, name in self.named_functions():
            raise ValueError(f"{field} names {name}, but the job has no code")
        return self

    def named_functions(self) -> Iterator[tuple[str, str, str]]:
        """Every field that names something in the job's code, the function's role, and its name."""
        for index, step in enumerate(self.steps or []):
            for role in ("mapper", "combiner", "reducer", "partitioner"):
                if (chosen := getattr(step, role)) and chosen.function:
                    yield f"steps[{index}].{role}.function", _role(chosen, role), chosen.function
        for field, _, source in self.all_inputs():
            if (mapper := source.mapper) and mapper.function:
                yield f"{field}.mapper.function", _role(mapper, "mapper"), mapper.function
            if source.reader:
                yield f"{field}.reader", "reader", source.reader
        if self.output.writer:
            yield "output.writer", "writer", self.output.writer
        if self.output.folder:
            yield "output.folder.function", "folder function", self.output.folder.function


def _role(chosen: object, role: str) -> str:
    return "batch mapper" if isinstance(chosen, Mapper) and chosen.batch_size else role
