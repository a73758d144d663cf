"""Holds each call back until it has a permit."""

import asyncio
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from mapreduce.protocol.permits import GRACE, PermitRequest, Permits, PermitSeries, RateLimit
from mapreduce.stopwatch import note_wait

LONGEST_WAIT = 0.1
# Asking for as many more as were used this recently spares a quick function a trip for each call.
_RECENT = 0.02

_numbers = itertools.count()
_series: dict[RateLimit, PermitSeries] = {}


def _grant_here(request: PermitRequest) -> Permits:
    series = _series.setdefault(request.limit, PermitSeries(request.limit, 0))
    first, count = series.take(request.count, time.monotonic())
    return Permits(request.number, count, first, GRACE)


ask_permits: Callable[[PermitRequest], Permits | None] = _grant_here
"""A slot asks its agent instead, which gives None after `LONGEST_WAIT` and is then asked again."""


class RateLimiter:
    """Calls queue at a lock, and the first in line asks for permits for them all."""

    def __init__(
        self, limit: RateLimit, tick: Callable[[], None], stopped: threading.Event | None = None
    ) -> None:
        """`tick` shows progress, since waiting is no stall."""
        self._tick = tick
        self._limit, self._stopped = limit, stopped or threading.Event()
        self._waiting: list[None] = []
        self._request: PermitRequest | None = None
        self._times: deque[float] = deque()
        self._grace = 0.0
        self._used: deque[float] = deque()
        self._lock, self._async_lock = threading.Lock(), asyncio.Lock()
        self._asking = ThreadPoolExecutor(1)

    def wait(self) -> None:
        self._waiting.append(None)
        with self._lock:
            began = time.monotonic()
            while (delay := self._use_permit()) != 0:
                if delay is None:
                    self._ask()
                else:
                    time.sleep(delay)
            note_wait(time.monotonic() - began)
            self._waiting.pop()

    async def wait_on_loop(self) -> None:
        self._waiting.append(None)
        async with self._async_lock:
            began = time.monotonic()
            while (delay := self._use_permit()) != 0:
                if delay is None:
                    await asyncio.wrap_future(self._asking.submit(self._ask))
                else:
                    await asyncio.sleep(delay)
            note_wait(time.monotonic() - began)
            self._waiting.pop()

    def _use_permit(self) -> float | None:
        """0 if the wait is over. Otherwise how long to sleep, or None if there is no permit."""
        self._tick()
        times, now = self._times, time.monotonic()
        while times and times[0] + self._grace < now:
            times.popleft()
        while self._used and self._used[0] + _RECENT < now:
            self._used.popleft()
        if self._stopped.is_set():
            return 0
        if not times:
            return None
        if times[0] > now:
            return min(times[0] - now, LONGEST_WAIT)
        times.popleft()
        self._used.append(now)
        return 0

    def _ask(self) -> None:
        if self._request is None:
            wanted = len(self._waiting) + len(self._used)
            self._request = PermitRequest(next(_numbers), self._limit, wanted)
        if permits := ask_permits(self._request):
            self._request, self._grace, interval = None, permits.grace, self._limit.interval
            self._times.extend(permits.first + n * interval for n in range(permits.count))
