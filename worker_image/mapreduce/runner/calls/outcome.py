"""What one call yielded and counted, or how it failed, held until its turn in the output."""

from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from operator import length_hint
from pathlib import Path
from typing import Any

from msgspec import Struct

from mapreduce.runner.calls.spilled_blocks import SpilledBlocks
from mapreduce.runner.yielded_batches import copy_batch, sort_output
from mapreduce.shuffle import weigh
from mapreduce.values import as_pair, check_key, iterate_result

PORTION_BYTES = 1 << 20
_PAIR_BYTES, _ITEM_BYTES = 128, 32
_SCALARS = frozenset({type(None), bool, int, float, str, bytes, date, datetime, Decimal})


class Outcome(Struct):
    portions: list[Any] | SpilledBlocks
    """Arrow batches, and tuples of a list of keys and a list of values."""
    counters: dict[str, int]
    weight: int = 0
    """Roughly the bytes that it holds, the same in every process."""
    halves: list["Outcome"] | None = None
    """For rows that failed together: the outcomes of `Call.halves`."""
    fault: str | None = None
    error: BaseException | None = None
    is_fatal: bool = False
    """The fault may not be skipped, and ends the attempt. Such an outcome is never packed."""


class Holding(Struct):
    """How calls' output is held."""

    capture: Callable[[Any], Any]
    """The sink's."""
    folder: Path
    memory: int
    """What a call yields beyond this many bytes goes to `folder`."""
    advances: int = 0
    """Rises with each call and each pair, to show progress."""


class Yielded:
    """Checks and copies what one call yields, since the function may go on to change it."""

    __slots__ = ("_earlier", "_holding", "_keys", "_portions", "_values", "_weight")

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self._portions: list[Any] | SpilledBlocks = []
        self._keys: list[Any] = []
        self._values: list[Any] = []
        self._earlier = self._weight = 0

    def add_pairs(self, output: Any) -> None:
        holding, keys, values, weight = self._holding, self._keys, self._values, self._weight
        for item in iterate_result(output):
            key, value = item if type(item) is tuple and len(item) == 2 else as_pair(item)
            if weight >= PORTION_BYTES:
                self._weight = weight
                self._end_pairs()
                keys, values, weight = self._keys, self._values, 0
            if type(key) is str:
                weight += len(key)
            else:
                weight += weigh(key := check_key(key))
            keys.append(key)
            if type(value) is not int:
                value, size = _flat_copy(value) or (held := holding.capture(value), weigh(held))
                weight += size
            values.append(value)
            weight += _PAIR_BYTES
            holding.advances += 1
        self._weight = weight

    def add_batches_or_pairs(self, output: Any) -> None:
        for is_batch, alike in sort_output(output):
            if not is_batch:
                self.add_pairs(alike)
                continue
            self._end_pairs()
            for batch in map(copy_batch, alike):
                self._add_portion(batch, batch.nbytes)
                self._holding.advances += 1

    def outcome(self, counters: dict[str, int]) -> Outcome:
        if not self._portions:
            return Outcome(
                [(self._keys, self._values)] if self._keys else [], counters, self._weight
            )
        self._end_pairs()
        return Outcome(self._portions, counters, self._earlier)

    def _end_pairs(self) -> None:
        if self._keys:
            self._add_portion((self._keys, self._values), self._weight)
            self._keys, self._values, self._weight = [], [], 0

    def _add_portion(self, portion: Any, weight: int) -> None:
        if self._earlier > self._holding.memory and isinstance(held := self._portions, list):
            self._portions = SpilledBlocks(self._holding.folder, memory=0)
            for earlier in held:
                self._portions.append(earlier)
        self._portions.append(portion)
        self._earlier += weight


def _flat_copy(value: Any) -> tuple[Any, int] | None:
    """A row of scalars with its weight. Most values are such, and need no walk in Python."""
    if type(value) is dict:
        items = [*value, *value.values()]
    elif type(value) is tuple or type(value) is list:
        items = [*value]
    else:
        return None
    if not _SCALARS.issuperset(map(type, items)):
        return None
    return type(value)(value), _ITEM_BYTES * len(items) + sum(map(length_hint, items))
