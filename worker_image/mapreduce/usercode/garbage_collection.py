"""Runs the cyclic garbage collector only as often as it finds something.

Collecting pairs makes many containers and no cycles, so at Python's usual pace the collector walks
them again and again for nothing. Switching it off would let a mapper that does make cycles fill
the memory. So its interval doubles while it finds nothing, and falls back as soon as it does.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

LONGEST_INTERVAL = 50_000


@contextmanager
def paced_collector() -> Iterator[None]:
    usual, *older = gc.get_threshold()

    def pace(phase: str, found: dict[str, int]) -> None:
        if phase == "stop":
            longer = min(2 * gc.get_threshold()[0], LONGEST_INTERVAL)
            gc.set_threshold(usual if found["collected"] else longer, *older)

    gc.callbacks.append(pace)
    try:
        yield
    finally:
        gc.callbacks.remove(pace)
        gc.set_threshold(usual, *older)
