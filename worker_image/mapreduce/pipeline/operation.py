"""One link of a fused mapper or reducer."""

import inspect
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
