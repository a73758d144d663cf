"""The most memory that this process has held, as the kernel counts it, so no spike is missed."""

import contextlib
import resource
import sys
from pathlib import Path

_UNIT = 1 if sys.platform == "darwin" else 1024


class PeakMemory:
    def __init__(self) -> None:
        self._stage: int | None = None
        self._earlier_children = 0

    def begin(self, stage: int) -> None:
        """Each stage is measured afresh. Only Linux can forget a process's peak."""
        if stage != self._stage:
            self._stage, self._earlier_children = stage, _peak(resource.RUSAGE_CHILDREN)
            with contextlib.suppress(OSError):
                Path("/proc/self/clear_refs").write_text("5")

    @property
    def bytes(self) -> int:
        """With its largest child that has ended, such as a command, if that set a new record."""
        children = _peak(resource.RUSAGE_CHILDREN)
        return _peak(resource.RUSAGE_SELF) + (children if children > self._earlier_children else 0)


def _peak(who: int) -> int:
    return resource.getrusage(who).ru_maxrss * _UNIT
