"""Permits, each for one call of a function that has a `rateLimit`.

The master keeps one evenly spaced series for each limit, and grants from that. Between machines
times are relative, so no clocks need agree. A permit that is not used on time is void, so calls
cannot bunch up after a pause.
"""

from typing import Annotated

from msgspec import Meta, Struct

from mapreduce.protocol.work import Natural

GRACE = 0.1
"""How late a permit may be used, the time that it took to arrive included."""
LONGEST_GRANT = 0.25
"""The seconds that one grant may span, so that slots take turns."""
_USUAL_LATENESS = 0.04


class RateLimit(Struct, frozen=True, array_like=True):
    """Every use of one function at one rate shares a limit."""

    function: Annotated[str, Meta(max_length=253)]
    calls: Annotated[int, Meta(ge=1, le=1_000_000)]
    seconds: Annotated[int, Meta(ge=1, le=60)]

    @property
    def interval(self) -> float:
        """Calls on time never exceed the limit, and the latest do so by at most a tenth."""
        on_time = (self.seconds + _USUAL_LATENESS) / self.calls
        return max(on_time, (self.seconds + GRACE) / (self.calls * 11 // 10))


class PermitRequest(Struct, frozen=True, array_like=True):
    number: Natural
    limit: RateLimit
    count: Annotated[int, Meta(ge=1, le=1_000_000)]


class Grant(Struct, frozen=True, array_like=True):
    """From the master."""

    number: int
    """The request's."""
    count: int
    delay: float
    """Until the first permit. The others follow at the limit's interval."""
    queued: float
    """How long the master kept the request."""


class Permits(Struct, frozen=True, array_like=True):
    """A grant in the terms of one machine's monotonic clock."""

    number: int
    count: int
    first: float
    grace: float


class PermitSeries:
    def __init__(self, limit: RateLimit, start: float) -> None:
        self.next = start
        """When the first permit that nobody holds is due."""
        self._interval = limit.interval

    def take(self, wanted: int, now: float) -> tuple[float, int]:
        """The time of the first, and how many."""
        first, count = max(self.next, now), min(wanted, 1 + int(LONGEST_GRANT / self._interval))
        self.next = first + count * self._interval
        return first, count
