"""Values as bytes, within one job's intermediates. native/values.c reads and writes the same."""

import io
import pickle
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any

from mapreduce.errors import JobError
from mapreduce.values import capture, check_depth, describe, is_array, numpy_type

NONE, FALSE, TRUE, INT, FLOAT, STRING, BYTES, TUPLE, LIST, DICT, PICKLE, DATE, DATETIME = range(13)
SMALL_INT = 128
"""This tag and those above it are the ints from 0 to 127."""
INT64 = range(-(1 << 63), 1 << 63)

Read = Callable[[int], bytes]

_BYTE = [bytes([number]) for number in range(256)]
_DOUBLE = struct.Struct("<d")
_DATE = struct.Struct("<HBB")
_DATETIME = struct.Struct("<HBBBBBIB")
_IN_UTC = 2


class _SortedSet:
    """A set's order follows from how it was filled, so a copy would reach a reducer in another."""

    def __init__(self, items: set[Any] | frozenset[Any]) -> None:
        self._reduced = type(items), (sorted(items, key=encode_value),)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def encode_value(value: Any, depth: int = 0) -> bytes:
    kind = type(value)
    if kind is int and value in INT64:
        if 0 <= value < SMALL_INT:
            return _BYTE[SMALL_INT + int(value)]
        return _BYTE[INT] + varint(value << 1 ^ value >> 63)
    if kind is str:
        return _sized(STRING, value.encode("utf-8", "surrogatepass"))
    if kind is float:
        return _BYTE[FLOAT] + _DOUBLE.pack(value)
    if kind is bytes:
        return _sized(BYTES, value)
    if value is None:
        return _BYTE[NONE]
    if kind is bool:
        return _BYTE[TRUE if value else FALSE]
    if kind is tuple or kind is list or kind is dict:
        check_depth(depth)
        tag = DICT if kind is dict else LIST if kind is list else TUPLE
        items = [term for item in value.items() for term in item] if kind is dict else value
        encoded = [encode_value(item, depth + 1) for item in items]
        return b"".join([_BYTE[tag], varint(len(value)), *encoded])
    if kind is date:
        return _BYTE[DATE] + _DATE.pack(value.year, value.month, value.day)
    if kind is datetime and (value.tzinfo is None or value.tzinfo is UTC):
        flags = value.fold | (_IN_UTC if value.tzinfo else 0)
        return _BYTE[DATETIME] + _DATETIME.pack(*value.timetuple()[:6], value.microsecond, flags)
    captured = capture(value, depth)
    if captured is None or isinstance(value, numpy_type("generic")):
        return encode_value(captured, depth)
    if kind is set or kind is frozenset:
        return _sized(PICKLE, _pickled(_SortedSet(value)))
    # Pickling the original keeps a subclass, such as a Counter or a named tuple, what it is.
    return _sized(PICKLE, _pickled(captured if is_array(value) else value))


def read_value(tag: int, read: Read) -> Any:
    """The value that starts with `tag`, whose other bytes come from `read`."""
    if tag >= SMALL_INT:
        return tag - SMALL_INT
    if tag == INT:
        zigzag = read_varint(read)
        return zigzag >> 1 ^ -(zigzag & 1)
    if tag == FLOAT:
        return _DOUBLE.unpack(read(8))[0]
    if tag <= TRUE:
        return (None, False, True)[tag]
    if tag == DATE:
        return date(*_DATE.unpack(read(_DATE.size)))
    if tag == DATETIME:
        *fields, flags = _DATETIME.unpack(read(_DATETIME.size))
        return datetime(*fields).replace(tzinfo=UTC if flags & _IN_UTC else None, fold=flags & 1)
    size = read_varint(read)
    if tag == STRING:
        return read(size).decode("utf-8", "surrogatepass")
    if tag == BYTES:
        return read(size)
    if tag == PICKLE:
        return pickle.loads(read(size))
    items = [read_value(read(1)[0], read) for _ in range(2 * size if tag == DICT else size)]
    if tag == DICT:
        return dict(zip(items[::2], items[1::2], strict=True))
    return items if tag == LIST else tuple(items)


def decode_value(data: bytes) -> Any:
    read = io.BytesIO(data).read
    return read_value(read(1)[0], read)


def varint(number: int) -> bytes:
    if number < 128:
        return _BYTE[number]
    encoded = bytearray()
    while number >= 128:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varint(read: Read) -> int:
    number = shift = 0
    while (byte := read(1)[0]) >= 128:
        number |= (byte & 127) << shift
        shift += 7
    return number | byte << shift


def _sized(tag: int, data: bytes) -> bytes:
    return b"".join((_BYTE[tag], varint(len(data)), data))


def _pickled(value: Any) -> bytes:
    try:
        return pickle.dumps(value, protocol=5)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise JobError(
            f"unsupported value: {describe(value)} cannot be sent to a reducer ({error}). "
            "Convert it to a built-in type"
        ) from None
