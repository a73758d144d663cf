"""`reader: NAME`: whatever pairs the job's own function yields from a binary file."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from mapreduce.errors import JobError
from mapreduce.formats.read.piece import OpenPiece, RecordBlock
from mapreduce.values import as_pair, iterate_result, weigh

_CONTAINERS = (tuple, list)
_UNCHANGING = frozenset({type(None), bool, int, float, str, bytes})


def blocks(piece: OpenPiece, reader: Callable[[BinaryIO], Any]) -> Iterator[RecordBlock]:
    """A reader may yield any object, and change it on its next turn, as `iterparse` loops do.

    So a block ends at a record that cannot be copied, and the mapper sees that one at once.
    """
    piece.refuse_growth()
    keys: list[Any] = []
    values: list[Any] = []
    count = weight = 0

    def release() -> RecordBlock:
        nonlocal keys, values, weight
        numbers = range(count - len(keys) + 1, count + 1)
        block = RecordBlock(piece.path, keys, values, numbers, "record")
        keys, values, weight = [], [], 0
        return block

    for item in iterate_result(reader(piece.file)):
        count += 1
        piece.tick()
        try:
            key, value = as_pair(item)
        except JobError as error:
            raise piece.bad_file(f"record {count}", f"from the reader, {error}") from None
        try:
            key, value = _copy(key), _copy(value)
            weight += weigh(key) + weigh(value)
        except (_NotPlainError, RecursionError):
            weight = piece.block_bytes
        keys.append(key)
        values.append(value)
        if weight >= piece.block_bytes:
            yield release()
    yield release()


class _NotPlainError(Exception):
    pass


def _copy(value: Any) -> Any:
    """Unlike `capture`, this changes no type: a named tuple must reach the mapper as one."""
    kind = type(value)
    if kind in _UNCHANGING:
        return value
    if kind is dict:
        return {name: _copy(item) for name, item in value.items()}
    if kind in _CONTAINERS:
        return kind(map(_copy, value))
    raise _NotPlainError
