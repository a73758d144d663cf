"""How much the shuffle holds in memory.

These are constants rather than shares of the machine's memory, because they decide where a
combiner runs, and so can decide the bytes of the output.
"""

import os
from dataclasses import dataclass, replace
from functools import cache

LIMITS_VARIABLE = "MAPREDUCE_SHUFFLE_LIMITS"
_EARLY_SPILL_BYTES, _EARLY_SEGMENT_BYTES = 4 << 20, 32 << 10


@dataclass(frozen=True)
class Limits:
    spill_bytes: int = 128 << 20
    """A map task spills when its pairs weigh this much."""
    block_bytes: int = 1 << 20
    """Output is handed on when it weighs this much."""
    read_bytes: int = 64 << 10
    """The buffer for each section in a merge."""
    fan_in: int = 256
    """The most sections in one merge."""
    link_bytes: int = 256 << 10
    """Where workers share a disk, a segment of this size is linked and not sent."""

    def __post_init__(self) -> None:
        if min(self.spill_bytes, self.block_bytes, self.read_bytes) < 1 or self.fan_in < 2:
            raise ValueError(f"sizes must be positive, and fan_in at least 2: {self}")

    def spilling_early(self, partitions: int) -> "Limits":
        """For pickled records with no combiner, which cost far more to make than to merge.

        A merge also has a cost for each segment, so the table grows with their number.
        """
        room = max(_EARLY_SPILL_BYTES, _EARLY_SEGMENT_BYTES * partitions)
        return replace(self, spill_bytes=min(self.spill_bytes, room))

    @classmethod
    def from_environment(cls) -> "Limits":
        """The defaults, or a test's overrides such as `spill_bytes=500,fan_in=2`."""
        return _parsed(os.getenv(LIMITS_VARIABLE, ""))


@cache
def _parsed(text: str) -> Limits:
    settings = (item.split("=") for item in text.split(",") if item)
    return Limits(**{name: int(value) for name, value in settings})
