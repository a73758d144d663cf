"""Python functions and builtins among a step's commands."""

from collections.abc import Iterable, Iterator
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.read.as_lines import pairs_as_lines
from mapreduce.shuffle.folds import fold
from mapreduce.shuffle.portable.stream import Values
from mapreduce.streaming.shuffle_keys import ByteKeys, decoded
from mapreduce.usercode.calling import UserFunction
from mapreduce.usercode.exceptions import brief
from mapreduce.values import as_pair, iterate_result


def as_reducer(keys: ByteKeys, function: UserFunction | str) -> UserFunction:
    """Takes a group as the shuffle holds it."""

    def reduce(held_key: Any, values: Iterable[bytes]) -> Any:
        key = decoded(keys.key(held_key))
        if callable(function):
            return function(key, Values(map(decoded, values)))
        return [(key, fold(function, map(_number, values)))]

    return reduce


def as_combiner(keys: ByteKeys, function: UserFunction | str) -> UserFunction:
    def combine(held_key: Any, values: Iterable[bytes]) -> Iterator[tuple[Any, bytes]]:
        if isinstance(function, str):
            yield held_key, str(fold(function, map(_number, values))).encode()
            return
        given = decoded(keys.key(held_key))
        for pair in iterate_result(function(given, Values(map(decoded, values)))):
            kept, value = as_pair(pair)
            if kept != given:
                raise JobError(f"a combiner must keep its key, but yielded {brief(kept)}")
            yield held_key, pairs_as_lines([None], [value])[:-1]

    return combine


def _number(value: bytes) -> int | float:
    try:
        return int(value)
    except ValueError:
        try:
            return float(value)
        except ValueError:
            raise JobError(
                f"builtin sum, min and max take numbers from a command, not {brief(decoded(value))}"
            ) from None
