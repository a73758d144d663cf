"""What a task reports for the table of steps: a pipeline's operations, and the heaviest keys."""

from collections.abc import Iterable
from typing import Any, Protocol

from msgspec.structs import replace

from mapreduce import counting
from mapreduce.protocol.measures import MAX_OPERATIONS, KeyLoad, OperationCounts, label
from mapreduce.shuffle import MergedInput
from mapreduce.spec import Function
from mapreduce.usercode.calling import Functions
from mapreduce.usercode.exceptions import brief

_REDUCER = 32
"""Its operations follow those of every input's mapper."""
_LIGHT_BYTES = 64 << 10


class _Operations(Protocol):
    def reset(self) -> None: ...

    def take_counts(
        self, calls: int, pairs: int, counters: dict[str, int]
    ) -> list[OperationCounts]: ...

    def known_key(self, key: Any) -> Any: ...


def numbered(operations: Iterable[OperationCounts], input_index: int) -> dict[int, OperationCounts]:
    return dict(enumerate(operations, input_index * MAX_OPERATIONS))


class FunctionReport:
    """Made before the function is first called. `input_index` is a mapper's input."""

    def __init__(
        self, functions: Functions, chosen: Function | None, input_index: int = _REDUCER
    ) -> None:
        self._input_index = input_index
        self._operations: _Operations | None = functions.attribute(chosen, "__operations__")
        if self._operations:
            self._operations.reset()

    def operations(self, calls: int, pairs: int) -> dict[int, OperationCounts]:
        if not self._operations:
            return {}
        found = self._operations.take_counts(calls, pairs, counting.counters)[:MAX_OPERATIONS]
        if found and self._input_index == _REDUCER:
            found[0] = replace(found[0], records_in=None)
        return numbered(found, self._input_index)

    def heavy_keys(self, merged: MergedInput) -> list[KeyLoad]:
        known = self._operations.known_key if self._operations else lambda key: key
        return [
            KeyLoad(label(brief(known(key))), values, size)
            for key, values, size in merged.heaviest()
            if values > 1 or size > _LIGHT_BYTES
        ]
