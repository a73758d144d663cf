"""How many records each operation of a fused function took and gave.

The task already counts what goes in and comes out. So the function itself counts only between
two operations that can both change the number of records, and most chains count nothing.
"""

import contextlib
import itertools
import sys
from collections.abc import Sequence
from operator import length_hint
from types import CellType
from typing import Any

from mapreduce.counting import BETWEEN_OPERATIONS
from mapreduce.pipeline.keys import from_key
from mapreduce.pipeline.operation import COUNTED, Operation
from mapreduce.protocol.measures import OperationCounts, label

_ROWS = ("table_rows", "write_tables")
_CHANGING = ("filter", "flat_map", "map_groups", "each", "join", "count_changes")
# These only prepare the shuffle, and the reducer's first operation bears their name.
_UNSHOWN = ("key", "one", "addend", "candidate")


def counted_indexes(operations: Sequence[Operation]) -> list[int]:
    """The operations after which the function must count."""
    return [n for n, each in enumerate(operations) if each.kind in (*_CHANGING, *_ROWS)][:-1]


class FusedOperations:
    """A fused function's `operations`, as `tasks/reporting.py` uses them."""

    def __init__(
        self, operations: Sequence[Operation], cells: dict[int, tuple[CellType, CellType]]
    ) -> None:
        """Each counted operation has a sum, and a countdown that a loop uses up."""
        self._operations, self._cells = operations, cells

    def reset(self) -> None:
        for total, countdown in self._cells.values():
            total.cell_contents, countdown.cell_contents = 0.0, itertools.repeat(True, sys.maxsize)

    def take_counts(
        self, calls: int, pairs: int, counters: dict[str, int]
    ) -> list[OperationCounts]:
        """`calls` is the records or keys that were not skipped. It removes its own `counters`."""
        last = counters.get(COUNTED, 0) if self._operations[-1].kind == "tally" else pairs
        found: list[OperationCounts] = []
        given = calls
        for index, operation in enumerate(self._operations):
            taken = given
            if index in self._cells:
                total, countdown = (cell.cell_contents for cell in self._cells[index])
                given = int(total) + sys.maxsize - length_hint(countdown)
                given += counters.pop(f"{BETWEEN_OPERATIONS}{index}", 0)
            elif operation.kind in (*_CHANGING, *_ROWS):
                given = last
            if operation.kind in _ROWS and found:
                batches = found.pop()
                found.append(OperationCounts(batches.name, batches.place, taken, given))
            elif operation.name and operation.kind not in _UNSHOWN:
                name, place = label(operation.name), label(operation.place)
                found.append(OperationCounts(name, place, taken, given))
        return found

    def known_key(self, key: Any) -> Any:
        """A key of the shuffle, as the pipeline gave it."""
        with contextlib.suppress(Exception):  # Only a group's key is sure to keep its types.
            return from_key(key[0] if self._operations[0].kind == "each" else key)
        return key
