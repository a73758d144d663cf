"""Calling a mapper or reducer, and gathering what it yields into blocks."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mapreduce.shuffle.folds import fold
from mapreduce.values import as_pair, capture, check_key, iterate_result, weigh


class Blocks:
    """The function's pairs for each key and value. With no `values`, `keys` gives both."""

    def __init__(
        self,
        function: str | Callable[[Any, Any], Any],
        keys: Iterable[Any],
        values: Iterable[Any] | None,
        block_bytes: int,
    ) -> None:
        self.pairs = 0
        self._block_bytes = block_bytes
        self._call = -1
        self._origins = array("q")
        calls = keys if values is None else zip(keys, values, strict=False)
        self._items = _results(function, self._counted(calls))

    def _counted(self, calls: Iterable[Any]) -> Iterator[Any]:
        for call in calls:
            self._call += 1
            yield call

    def origins(self) -> bytes:
        """For each pair of the latest block, the number of the call that gave it, as an int64."""
        return self._origins.tobytes()

    def __iter__(self) -> "Blocks":
        return self

    def __next__(self) -> tuple[list[Any], list[Any]]:
        keys, values, weight = [], [], 0
        del self._origins[:]
        for item in self._items:
            key, value = as_pair(item)
            keys.append(key := check_key(key))
            values.append(value := capture(value))
            self._origins.append(self._call)
            self.pairs += 1
            weight += weigh(key) + weigh(value)
            if weight >= self._block_bytes:
                break
        if not keys:
            raise StopIteration
        return keys, values


def _results(function: str | Callable[[Any, Any], Any], calls: Iterable[Any]) -> Iterator[Any]:
    if callable(function):
        for key, value in calls:
            yield from iterate_result(function(key, value))
    elif function == "identity":
        yield from ((key, value) for key, values in calls for value in values)
    else:
        yield from ((key, fold(function, values)) for key, values in calls)
