"""Hadoop's partitioning and ordering by fields of the key, as in `-k2,2nr`."""

import re
from collections.abc import Sequence

from mapreduce.shuffle import KeyOrder
from mapreduce.shuffle.loops import line_hash
from mapreduce.shuffle.portable.lines import line_partition
from mapreduce.spec.streaming import KeyField, parse_key_fields

_NUMBER = re.compile(rb"(-?)0*([0-9]*)(?:\.([0-9]*))?")
_INVERT = bytes(range(255, -1, -1))


def _select(key: bytes, words: Sequence[bytes], gap: int, field: KeyField) -> bytes | None:
    """None when the key ends before the field. As in Hadoop, bytes may run into later fields."""
    first, first_byte, last, last_byte, _ = field
    if first > len(words):
        return None
    if first == last and first_byte == 1 and not last_byte and words[first - 1]:
        return words[first - 1]
    start = sum(map(len, words[: first - 1])) + gap * (first - 1) + first_byte - 1
    if start >= len(key):
        return None
    if not 0 < last <= len(words):
        return key[start:]
    before = sum(map(len, words[: last - 1])) + gap * (last - 1)
    return key[start : before + (last_byte or len(words[last - 1]))]


def _ordered_number(text: bytes) -> bytes:
    """Bytes in the order of the leading decimal number, exactly. No number counts as zero."""
    match = _NUMBER.match(text)
    assert match is not None
    sign, whole, fraction = match.groups(b"")
    digits = whole + fraction.rstrip(b"0")
    if not digits:
        return b"1"
    magnitude = (len(whole) + 0x02020202).to_bytes(4) + digits
    return b"0" + magnitude.translate(_INVERT) + b"\xff" if sign else b"2" + magnitude


class FieldPartitioner:
    def __init__(self, options: str, separator: bytes) -> None:
        self._fields, self._separator = parse_key_fields(options), separator

    def __call__(self, key: bytes, partitions: int) -> int:
        hashed = 0
        if not self._fields:
            units = memoryview(key.decode(errors="replace").encode("utf-16")).cast("H")
            for unit in units[1:]:  # The first is a BOM.
                hashed = (31 * hashed + unit) & 0xFFFFFFFF
        if not key.isascii():
            key = key.decode(errors="replace").encode()  # Hadoop goes by way of a Java string.
        words = key.split(self._separator)
        for field in self._fields:
            hashed = line_hash(_select(key, words, len(self._separator), field) or b"", hashed)
        return line_partition(hashed, partitions)


class FieldOrder:
    def __init__(self, options: str, separator: bytes) -> None:
        fields = parse_key_fields(options)
        self.order = KeyOrder(None, ["desc" if "r" in field.flags else "asc" for field in fields])
        self._fields = [(field, "n" in field.flags) for field in fields]
        self._separator = separator

    def items(self, key: bytes) -> list[bytes | None]:
        """What is compared, in `order`."""
        words, gap = key.split(self._separator), len(self._separator)
        items: list[bytes | None] = []
        for field, is_number in self._fields:
            text = _select(key, words, gap, field)
            if text is None:
                return [*items, None]  # Hadoop looks at no later field.
            items.append(_ordered_number(text) if is_number else text)
        return items
