"""Sort keys: bytes that compare as their keys do, and are equal only for one group's keys.

With them, hashing, sorting, grouping and merging need not know a key's type. No sort key is the
start of another, so inverting the bytes reverses the order. Stored plans hold sort keys as range
boundaries, so this encoding never changes. native/keys.c writes the same bytes.
"""

import math
import struct
import sys
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from mapreduce.errors import JobError
from mapreduce.nanoseconds import NanoTime, NanoTimedelta, nanoseconds_of, total_nanoseconds
from mapreduce.values import check_key, describe

END, NONE, NUMBER, STRING, BYTES, DATE, NAIVE, AWARE, TUPLE = (bytes([tag]) for tag in range(9))
TIME, DURATION, IDENTIFIER = (bytes([tag]) for tag in range(9, 12))
TYPE_NAMES = {
    NONE[0]: "None",
    NUMBER[0]: "number",
    STRING[0]: "string",
    BYTES[0]: "bytes",
    DATE[0]: "date",
    NAIVE[0]: "datetime",
    AWARE[0]: "datetime with a time zone",
    TUPLE[0]: "tuple",
    TIME[0]: "time",
    DURATION[0]: "timedelta",
    IDENTIFIER[0]: "UUID",
}

_IS_FLOAT, _ABOVE_FLOAT = b"\x01", b"\x02"
_NAN = NUMBER + b"\xff" * 8 + _IS_FLOAT
_EXACT_INTS = 1 << 53
_SIGN = 1 << 63
_ALL_BITS = (1 << 64) - 1
_INVERT = bytes(range(255, -1, -1))
_DOUBLE = struct.Struct(">d")
_MICROSECOND = timedelta(microseconds=1)


class KeyOrder:
    """A step's `groupBy` and `order`."""

    def __init__(self, group_by: int | None = None, order: Sequence[str] | None = None) -> None:
        self.group_by = group_by or 0
        self.descending = sum(1 << at for at, way in enumerate(order or ()) if way == "desc")
        """A bit for each item of the key. A key that is not a tuple is its own first item."""

    def sort_key(self, key: Any) -> bytes:
        return self.encode(check_key(key))[0]

    def group_key(self, key: Any) -> bytes:
        """The start of the sort key, which all the keys of one group share."""
        sort_key, group_length = self.encode(check_key(key))
        return sort_key[:group_length]

    def encode(self, key: Any) -> tuple[bytes, int]:
        """The sort key of a checked key, and how much of it is the group key."""
        if self.group_by and (type(key) is not tuple or len(key) < self.group_by):
            raise JobError(
                f"groupBy is {self.group_by}, so each key must be a tuple of at least that many "
                f"items, but got {describe(key)}"
            )
        if type(key) is not tuple:
            sort_key = self._directed(key, 0)
            return sort_key, len(sort_key)
        terms = [TUPLE, *[self._directed(item, at) for at, item in enumerate(key)], END]
        sort_key = b"".join(terms)
        return sort_key, sum(map(len, terms[: self.group_by + 1] if self.group_by else terms))

    def _directed(self, item: Any, index: int) -> bytes:
        encoded = _ENCODERS[type(item)](item)
        return encoded.translate(_INVERT) if self.descending >> index & 1 else encoded


def encode_item(item: Any, depth: int = 0) -> bytes:
    """The ascending sort key of an unchecked key, or of a part of one."""
    item = check_key(item, depth)
    return _ENCODERS[type(item)](item)


def is_plain(key: Any) -> bool:
    """Whether `decode_plain` can rebuild this checked key, so that it need not be stored."""
    kind = type(key)
    if kind is tuple:
        return all(map(is_plain, key))
    return kind is str or kind is bytes or key is None or (kind is int and abs(key) <= _EXACT_INTS)


def decode_plain(sort_key: bytes) -> Any:
    """The plain key with this sort key or group key."""
    return _decode(sort_key, 0)[0]


def type_name(first_byte: int) -> str:
    return TYPE_NAMES[min(first_byte, 255 - first_byte)]


def _escaped(data: bytes) -> bytes:
    return data.replace(b"\x01", b"\x01\x02").replace(b"\x00", b"\x01\x01") + END


def _float_bits(number: float) -> bytes:
    bits = int.from_bytes(_DOUBLE.pack(number + 0.0))  # Adding zero turns -0.0 into 0.0.
    return (bits ^ (_ALL_BITS if bits & _SIGN else _SIGN)).to_bytes(8)


def _float(number: float) -> bytes:
    return _NAN if number != number else NUMBER + _float_bits(number) + _IS_FLOAT


def _int(number: int) -> bytes:
    return _float(float(number)) if abs(number) <= _EXACT_INTS else _decimal(Decimal(number))


def _decimal(number: Decimal) -> bytes:
    """The greatest float that is not above the number, then its digits if the two differ."""
    if number.is_nan():
        return _NAN
    floor = float(number)
    exact = Decimal.from_float(floor)
    if exact == number:
        return _float(floor)
    if exact > number:
        floor = min(math.nextafter(floor, -math.inf), sys.float_info.max)
    digits = f"{number.copy_abs():e}".partition("e")[0].replace(".", "").rstrip("0")
    magnitude = (number.adjusted() + _SIGN).to_bytes(8) + digits.encode() + END
    if number.is_signed():
        magnitude = magnitude.translate(_INVERT)
    return NUMBER + _float_bits(floor) + _ABOVE_FLOAT + magnitude


def _datetime(moment: datetime) -> bytes:
    seconds = ((moment.toordinal() * 24 + moment.hour) * 60 + moment.minute) * 60 + moment.second
    microseconds = seconds * 1_000_000 + moment.microsecond
    offset = moment.utcoffset()
    if offset is None:
        return NAIVE + microseconds.to_bytes(8)
    return AWARE + (microseconds - offset // _MICROSECOND).to_bytes(8)


def _time(clock: time) -> bytes:
    offset = clock.utcoffset()
    span = timedelta(0, (clock.hour * 60 + clock.minute) * 60 + clock.second, clock.microsecond)
    count = total_nanoseconds(span - (offset or timedelta())) + nanoseconds_of(clock)
    return TIME + bytes([offset is not None]) + (count + _SIGN).to_bytes(8)


def _timedelta(span: timedelta) -> bytes:
    return DURATION + (total_nanoseconds(span) + (1 << 79)).to_bytes(10)


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    type(None): lambda _: NONE,
    bool: _int,
    int: _int,
    float: _float,
    Decimal: _decimal,
    str: lambda text: STRING + _escaped(text.encode("utf-8", "surrogatepass")),
    bytes: lambda data: BYTES + _escaped(data),
    date: lambda day: DATE + day.toordinal().to_bytes(4),
    datetime: _datetime,
    time: _time,
    NanoTime: _time,
    timedelta: _timedelta,
    NanoTimedelta: _timedelta,
    UUID: lambda identifier: IDENTIFIER + identifier.bytes,
    tuple: lambda items: TUPLE + b"".join([_ENCODERS[type(item)](item) for item in items]) + END,
}


def _decode(data: bytes, start: int) -> tuple[Any, int]:
    if data[start] > 127:
        item, length = _decode(data[start:].translate(_INVERT), 0)
        return item, start + length
    tag, start = data[start : start + 1], start + 1
    if tag in (STRING, BYTES):
        end = data.index(END, start)
        raw = data[start:end].replace(b"\x01\x01", b"\x00").replace(b"\x01\x02", b"\x01")
        return raw.decode("utf-8", "surrogatepass") if tag == STRING else raw, end + 1
    if tag == NUMBER:
        bits = int.from_bytes(data[start : start + 8])
        bits ^= _SIGN if bits & _SIGN else _ALL_BITS
        return int(_DOUBLE.unpack(bits.to_bytes(8))[0]), start + 9
    if tag == NONE:
        return None, start
    items = []
    while start < len(data) and data[start]:
        item, start = _decode(data, start)
        items.append(item)
    return tuple(items), start + 1
