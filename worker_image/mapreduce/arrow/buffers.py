"""Arrays of the commonest types, laid out by hand.

`pa.array`, `pa.scalar` and `to_numpy` import pandas wherever it is installed, which costs each
slot a third of a second and tens of megabytes.
"""

import struct
from collections.abc import Sequence
from itertools import compress, repeat
from operator import is_not
from typing import Any

import numpy as np
import pyarrow as pa

TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
}
_MOST_BYTES = 2**31 - 1


def from_values(kind: type, values: Sequence[Any]) -> Any:
    """Each is None or has exactly that type. An int that is too large raises OverflowError."""
    try:
        buffers = _buffers(kind, values)
    except (TypeError, struct.error) as error:
        flags = bytes(map(is_not, values, repeat(None)))
        if 0 not in flags:
            raise OverflowError(error) from None
        is_valid = np.frombuffer(flags, np.bool)
        sources = from_numbers(is_valid.cumsum() - 1, is_valid)
        return from_values(kind, list(compress(values, flags))).take(sources)
    if buffers is None:
        return pa.array(values, TYPES[kind])
    return pa.Array.from_buffers(TYPES[kind], len(values), [None, *map(pa.py_buffer, buffers)])


def from_numbers(numbers: Any, is_valid: Any = None) -> Any:
    """A numpy array of one dimension, in the machine's byte order."""
    validity = None if is_valid is None else _bits(is_valid)
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(numbers))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def text_scalar(text: str | None) -> Any:
    return from_values(str, [text])[0]


def _bits(flags: Any) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _buffers(kind: type, values: Sequence[Any]) -> list[Any] | None:
    """None if one array cannot hold them."""
    if kind is bool:
        return [_bits(np.frombuffer(bytes(values), np.uint8))]
    if kind is int or kind is float:
        return [struct.pack(f"{len(values)}{'q' if kind is int else 'd'}", *values)]
    if kind is bytes:
        data = b"".join(values)
    elif all(map(str.isascii, values)):
        data = "".join(values).encode()
    else:
        data = b"".join(values := list(map(str.encode, values)))
    if len(data) >= _MOST_BYTES:
        return None
    lengths = struct.pack(f"{len(values) + 1}i", 0, *map(len, values))
    return [np.frombuffer(lengths, np.int32).cumsum(dtype=np.int32), data]
