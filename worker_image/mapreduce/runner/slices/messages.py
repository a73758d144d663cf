"""What a divided attempt and its helpers put in the bytes that the agents pass on."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from mapreduce.runner.sinks import capture_for_shuffle
from mapreduce.values import capture

SLICE_SECONDS = 0.6
"""The most work in a slice. Its helper then stands idle for a round trip through two agents."""
WORTH_HELP = 0.2
"""Seconds of costly calls, before which a task asks for no helper, and for which it asks one."""
PLACE = "\0place\0"
"""Stands in a helper's error for the record's place, which only the task knows."""
CAPTURES: dict[str, Callable[[Any], Any]] = {
    "shuffle": capture_for_shuffle,
    "part": capture,
    "sample": capture_for_shuffle,
}


class HelperSetup(Struct, frozen=True):
    step: int
    round: int
    inputs: list[dict[str, Any]]
    previous_counters: dict[str, int]
    role: Literal["mapper", "reducer"]
    function: dict[str, Any]
    """As in a manifest."""
    sink: Literal["shuffle", "part", "sample"]
    """Whose way of copying values the outcomes follow."""


class LentCall(Struct, frozen=True, array_like=True):
    path: str | None
    size: int
    arguments: bytes


class CallReply(Struct, frozen=True, array_like=True):
    """With neither an outcome nor an error, the task has to make the call itself."""

    outcome: bytes = b""
    error: str = ""
    ends_job: bool = False


class SliceReply(Struct, frozen=True, array_like=True):
    calls: list[CallReply]
    """For the first calls. The helper ran out of time to start the others."""
    seconds: float
