"""One link of a fused mapper or reducer."""

import inspect
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

CHANGED = "pipeline.changed"
"""The counter of records that a round of `repeat` added or removed."""
COUNTED = "pipeline.records"
"""The counter that `count()` reads."""
WITHOUT_ROWS = frozenset({"text", "raw", "pairs", "tar", "files", "writer"})
"""The output formats that have no columns."""


@dataclass(frozen=True, eq=False)
class Operation:
    kind: str
    """Which line of `fusing.LINES` it becomes, or `whole` for a reader or the like."""
    argument: Any = None
    """The user's function or class, a field's name, or a setting that the line needs."""
    name: str = ""
    """What the user wrote, such as `filter(is_long)`. Empty for what joins such operations up."""
    place: str = ""
    """Their file and line."""
    options: dict[str, Any] = field(default_factory=dict)
    """Fields of the manifest, such as `retries`."""

    def _is(self, test: Any) -> bool:
        called = self.argument
        owner = called if inspect.isclass(called) else type(called)
        return bool(test(called) or test(inspect.getattr_static(owner, "__call__", None)))

    @property
    def is_awaited(self) -> bool:
        return self._is(inspect.iscoroutinefunction)

    @property
    def yields_async(self) -> bool:
        return self._is(inspect.isasyncgenfunction)

    @property
    def is_async(self) -> bool:
        return self.is_awaited or self.yields_async


def getter(key: Any) -> Callable[[Any], Any]:
    """For a field's name, an index, or a tuple of these."""
    if isinstance(key, tuple):
        getters = list(map(getter, key))
        return lambda record: tuple([get(record) for get in getters])
    if isinstance(key, int):
        return operator.itemgetter(key)
    return lambda record: (
        record[key] if type(record) is dict or isinstance(record, Mapping) else getattr(record, key)
    )
