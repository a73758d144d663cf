"""Whether a task's calls are costly: slow beside what it takes to hold, send and keep them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

RECORD_SECONDS = 200e-6
PAIR_SECONDS = 6e-6
BYTE_SECONDS = 50e-9
"""A call is cheap if it takes no longer than these allow for its records and what it yields."""

_TRIAL = 5 * RECORD_SECONDS
_MOST_EXCESS = 0.2
_SOONEST_LOOK, _LATEST_LOOK = 0.1, 1.6


def allowed_seconds(records: int, weight: int) -> float:
    return records * RECORD_SECONDS + weight * BYTE_SECONDS


def _seconds_without_a_core() -> float:
    """How long this thread has been ready to run, and not run. Only Linux says."""
    with suppress(OSError), open("/proc/thread-self/schedstat", "rb", buffering=0) as file:
        return int(file.read(100).split()[1]) / 1e9
    return 0.0


class Pace:
    def __init__(self) -> None:
        self.costly_seconds = 0.0
        self.call_seconds = self.longest_call = 0.0
        """The first is a slot's time for each recent call, which is less when calls overlap."""
        self._excess = _TRIAL
        self._without_a_core = 0.0

    @property
    def is_costly(self) -> bool:
        return self._excess > 0

    def begin_trial(self) -> None:
        self._excess = max(self._excess, _TRIAL)
        self._without_a_core = _seconds_without_a_core()

    def add(self, seconds: float, records: int, weight: int) -> None:
        self.note(seconds, 1)
        excess = seconds - allowed_seconds(records, weight)
        if excess > _TRIAL:
            # On a busy or throttled machine any call can seem slow, and a cheap call that is taken
            # for a costly one costs ten times as much.
            before, self._without_a_core = self._without_a_core, _seconds_without_a_core()
            waited = min(excess, self._without_a_core - before)
            seconds, excess = seconds - waited, excess - waited
        self._excess = min(_MOST_EXCESS, max(0.0, self._excess + excess))
        if excess > 0:
            self.costly_seconds += seconds

    def note(self, seconds: float, calls: int) -> None:
        change = seconds / calls - self.call_seconds
        self.call_seconds += change / 4 if self.call_seconds else change


class SlowdownCheck:
    """Looks at a cheap loop from another thread, so that the loop itself times nothing."""

    def __init__(self) -> None:
        self._interval = _SOONEST_LOOK
        self._loop: tuple[Callable[[], float], Callable[[], object]] | None = None
        self._last = (0.0, 0.0)

    @contextmanager
    def checking(self, allowance: Callable[[], float], cut: Callable[[], object]) -> Iterator[None]:
        """`allowance` is for all that the loop has done. `cut` ends it after this call."""
        self._last = time.monotonic(), allowance()
        self._loop = allowance, cut
        try:
            yield
        finally:
            self._loop = None

    def look(self) -> None:
        now, (then, before) = time.monotonic(), self._last
        if (loop := self._loop) is None or now - then < self._interval:
            return
        self._last = now, loop[0]()
        if self._last[1] - before < now - then:
            # The reader or the sink may be what is slow, and then each trial is in vain.
            self._interval = min(_LATEST_LOOK, 2 * self._interval)
            loop[1]()
        else:
            self._interval = max(_SOONEST_LOOK, self._interval / 2)
