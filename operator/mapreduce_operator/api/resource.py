"""The MapReduceJob as a whole."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_snake

from mapreduce.spec import JobSpec
from mapreduce.spec.base import Model
from mapreduce.spec.functions import CALL_FIELDS
from mapreduce_operator.api.status import JobStatus

API_GROUP = "mapreduce.dev"
VERSION = "v1"
PLURAL = "mapreducejobs"

EDITABLE = (
    "suspend",
    "workers.count",
    "workers.max",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
)
"""The fields of a spec that may change at any time."""
RETRY_EDITABLE = (
    "code",
    "faults",
    "workers.maxMemory",
    *(f"workers.{name}" for name in ("image", "resources", "scratch", "slots", "template")),
)
"""Those that may change with a retry."""
STEP_EDITS = (
    "raise repeat.max or set repeat.atMax, or change a step's workers, "
    f"or the {', '.join(CALL_FIELDS)} of its mapper and reducer"
)
"""What a retry may do to `steps`."""


def may_replace_steps(old: JobSpec, new: JobSpec) -> bool:
    """Whether a retry's steps differ at most by `STEP_EDITS`."""
    limits: dict[str, Any] = {"repeat": {"max", "at_max"}, "workers": True}
    limits |= {role: set(map(to_snake, CALL_FIELDS)) for role in ("mapper", "reducer")}
    before, after = old.steps or [], new.steps or []
    return len(before) == len(after) and all(
        was.model_dump(exclude=limits) == now.model_dump(exclude=limits)
        and not (was.repeat and now.repeat and now.repeat.max < was.repeat.max)
        for was, now in zip(before, after, strict=True)
    )


class ManifestError(ValueError):
    """A manifest is wrong. The message names each field at fault."""


class Metadata(Model):
    model_config = ConfigDict(extra="allow")

    name: str = Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)
    namespace: str | None = None
    uid: str | None = None


class MapReduceJob(Model):
    """A MapReduce computation: map and reduce functions, their input, and an output folder."""

    api_version: Literal["mapreduce.dev/v1"] = "mapreduce.dev/v1"
    kind: Literal["MapReduceJob"] = "MapReduceJob"
    metadata: Metadata
    spec: JobSpec
    status: JobStatus | None = None

    @classmethod
    def from_manifest(cls, manifest: Any) -> "MapReduceJob":
        try:
            # Only the API server's spelling, so that what runs here is accepted there.
            return cls.model_validate(manifest, by_name=False)
        except ValidationError as error:
            raise ManifestError(describe(error)) from None


def describe(error: ValidationError) -> str:
    lines = []
    for problem in error.errors():
        field = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
        unknown = problem["type"] == "extra_forbidden"
        reason = "unknown field" if unknown else problem["msg"].removeprefix("Value error, ")
        if field == ".metadata.name" and problem["type"] == "string_pattern_mismatch":
            reason = f"{problem['input']!r} must be a-z and 0-9, with only - or . between them"
        lines.append(f"{field.lstrip('.') or 'manifest'}: {reason}")
    return "\n".join(lines)
