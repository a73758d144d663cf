"""The `values` that a reducer or a combiner is given."""

from collections.abc import Iterator
from typing import Any

from mapreduce.shuffle import refusals


class Values:
    """One pass over a group's values. A second pass raises rather than give fewer of them."""

    __slots__ = ("_begun", "_ended", "_iterator", "_stale")

    def __init__(self, source: Iterator[Any]) -> None:
        self._begun = self._ended = self._stale = False
        self._iterator = self._guarded(source)

    def __iter__(self) -> Iterator[Any]:
        if self._begun or self._ended:
            refusals.read_twice()
        self._begun = True
        return self._iterator

    def __next__(self) -> Any:
        return next(self._iterator)

    def __repr__(self) -> str:
        return "<a stream: use list(values)>"

    def expire(self) -> None:
        self._stale = True

    def _guarded(self, source: Iterator[Any]) -> Iterator[Any]:
        if self._stale:
            refusals.stale_values()
        for value in source:
            yield value
            if self._stale:
                refusals.stale_values()
        self._ended = True
