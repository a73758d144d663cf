"""Divides a task's time between its activities.

The clock is read when a block of records passes from one activity to another. The compiled loops
pass between the job's function and the shuffle for every pair, so they are sampled instead.
"""

import functools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from mapreduce.protocol.measures import Activities

READING, FUNCTION, SHUFFLE, WRITING, WAITING = range(5)

Args = ParamSpec("Args")
Result = TypeVar("Result")


class Stopwatch:
    def __init__(self, sampled: Callable[[], tuple[float, float]]) -> None:
        """`sampled` gives the loops' seconds of shuffle and of writing since it last did."""
        self.thread, self._sampled = threading.get_ident(), sampled
        self.waited = 0.0
        self._seconds = [0.0] * 5
        self._in_loops = [0.0, 0.0]
        self._activity, self._since = READING, time.perf_counter()

    def turn_to(self, activity: int) -> int:
        """Gives the activity that ends."""
        ended, now = self._activity, time.perf_counter()
        self._seconds[ended] += now - self._since
        self._activity, self._since = activity, now
        shuffle, writing = self._sampled()
        if ended == FUNCTION and (shuffle or writing):
            self._in_loops[0] += shuffle
            self._in_loops[1] += writing
        return ended

    def read(self) -> Activities:
        self.turn_to(self._activity)
        seconds = self._seconds.copy()
        for activity, part in zip(
            (SHUFFLE, WRITING, WAITING), (*self._in_loops, self.waited), strict=True
        ):
            moved = min(part, seconds[FUNCTION])
            seconds[FUNCTION] -= moved
            seconds[activity] += moved
        return Activities(*seconds)


_running: Stopwatch | None = None


@contextmanager
def running(stopwatch: Stopwatch) -> Iterator[None]:
    global _running
    earlier, _running = _running, stopwatch
    try:
        yield
    finally:
        _running = earlier


def spent_on(
    activity: int,
) -> Callable[[Callable[Args, Result]], Callable[Args, Result]]:
    """For a function that takes a block at a time. Only the task's own thread is timed."""

    def decorate(function: Callable[Args, Result]) -> Callable[Args, Result]:
        @functools.wraps(function)
        def timed(*arguments: Args.args, **keywords: Args.kwargs) -> Result:
            if (stopwatch := _running) is None or stopwatch.thread != threading.get_ident():
                return function(*arguments, **keywords)
            earlier = stopwatch.turn_to(activity)
            try:
                return function(*arguments, **keywords)
            finally:
                stopwatch.turn_to(earlier)

        return timed

    return decorate


def each_spent_on(activity: int, blocks: Iterator[Result]) -> Iterator[Result]:
    take: Callable[[], Result | None] = spent_on(activity)(lambda: next(blocks, None))
    while (block := take()) is not None:
        yield block
        del block  # Or it would be held while the next is read.


def note_wait(seconds: float) -> None:
    """The job's function was held back for this long, on whichever thread."""
    if _running is not None:
        _running.waited += seconds
