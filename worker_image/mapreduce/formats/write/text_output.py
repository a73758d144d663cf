"""`text` and `raw` output. Whole blocks are joined first and checked afterwards, by counting."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.compiled import count_byte
from mapreduce.formats.write.format import UndecodedLinesFormat
from mapreduce.formats.write.pairs_as_rows import all_none, brief, types_in

PRINTABLE = {str, int, float, bool, Decimal, date, datetime}


def scalar_text(item: Any) -> str:
    """Bytes come back from `to_bytes` as they were."""
    if isinstance(item, bytes):
        return item.decode("utf-8", "surrogateescape")
    if type(item) is int:
        # str() refuses ints of more than 4,300 digits.
        return str(item if item.bit_length() < 2000 else Decimal(item))
    return "" if item is None else str(item)


def printed(column: Sequence[Any]) -> list[str]:
    """`scalar_text` for a column whose types are all `PRINTABLE`."""
    try:
        return list(map(str, column))
    except ValueError:
        return list(map(scalar_text, column))


def to_bytes(text: str) -> bytes:
    try:
        return text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        around = text[max(0, error.start - 20) : error.end + 20]
        raise JobError(
            f"UTF-8 cannot hold the lone surrogate in {around!r}: set output.format to jsonl"
        ) from None


def _ambiguous(key: Any, value: Any, reason: str) -> JobError:
    return JobError(
        f"text output cannot hold the pair ({brief(key)}, {brief(value)}) unambiguously, because "
        f"{reason}: set output.format to jsonl"
    )


def _line(key: Any, value: Any) -> str:
    """The rules, one pair at a time."""
    fields = []
    for role, side in (("key", key), ("value", value)):
        if side is None:
            continue
        is_sequence = isinstance(side, tuple | list)
        # Readers cut at the first tab, so the rest of the line may hold more.
        ends_line = not is_sequence and (role == "value" or value is None)
        for item in side if is_sequence else (side,):
            if not isinstance(item, str | bytes) and hasattr(item, "__len__"):
                kind = type(item).__name__
                raise _ambiguous(
                    key, value, f"the {role} {'holds' if is_sequence else 'is'} a {kind}"
                )
            text = scalar_text(item)
            if "\n" in text or "\r" in text:
                raise _ambiguous(key, value, f"the {role} holds a line break")
            if "\t" in text and not ends_line:
                raise _ambiguous(key, value, f"the {role} holds a tab")
            fields.append(text)
    return "\t".join(fields)


def _interleaved(columns: Sequence[Sequence[Any]], tab: Any, newline: Any) -> list[Any]:
    rows, stride = len(columns[0]), 2 * len(columns)
    texts = [tab] * (stride * rows)
    for number, column in enumerate(columns):
        texts[2 * number :: stride] = column
    texts[stride - 1 :: stride] = [newline] * rows
    return texts


def _fields(side: Sequence[Any]) -> list[Sequence[str]] | None:
    """One column of strings for each field, when every pair has the same fields."""
    kinds = types_in(side)
    if kinds == {str}:
        return [side]
    if kinds <= PRINTABLE:
        return [printed(side)]
    if kinds == {tuple} and len(set(map(len, side))) == 1 and 0 < len(side[0]) <= len(side):
        items = list(zip(*side, strict=True))
        if all(types_in(item) <= PRINTABLE for item in items):
            return [printed(item) for item in items]
    return None


def _joined(sides: list[Sequence[Any]]) -> tuple[bytes, int] | None:
    """The block's lines and the number of fields in each, unchecked."""
    kind = type(sides[0][0])
    if kind in (str, bytes) and all(type(side[0]) is kind for side in sides):
        try:
            if kind is str:
                return "".join(_interleaved(sides, "\t", "\n")).encode(), len(sides)
            if all(types_in(side) == {bytes} for side in sides):
                return b"".join(_interleaved(sides, b"\t", b"\n")), len(sides)
        except (TypeError, UnicodeEncodeError):
            pass
    columns: list[Sequence[str]] = []
    for side in sides:
        fields = _fields(side)
        if fields is None:
            return None
        columns += fields
    return to_bytes("".join(_interleaved(columns, "\t", "\n"))), len(columns)


def is_plain(data: bytes, rows: int, separators: int | None, separator: bytes = b"\t") -> bool:
    """Whether the only line breaks and separators are those that were put between fields."""
    return (
        b"\r" not in data
        and count_byte(data, b"\n") == rows
        and (separators is None or count_byte(data, separator) == separators * rows)
    )


class TextFormat(UndecodedLinesFormat):
    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> bytes:
        sides = [side for side in (keys, values) if not all_none(side)]
        if sides and (joined := _joined(sides)):
            data, fields = joined
            alone = len(sides) == 1 and not isinstance(sides[0][0], tuple)
            if is_plain(data, len(keys), None if alone else fields - 1):
                return data
        return to_bytes("\n".join(map(_line, keys, values)) + "\n")

    def encode_batch(self, batch: Any) -> Any:
        from mapreduce.formats.write.arrow_text import joined_rows, pair_columns

        columns = pair_columns(batch)
        data = joined_rows(columns, b"\t", b"\n")
        if data is not None and is_plain(data, batch.num_rows, len(columns) - 1 or None):
            return data
        return super().encode_batch(batch)

    def encode_lines(self, data: bytes) -> bytes:
        return data


def _raw_bytes(item: Any) -> bytes:
    if item is None or isinstance(item, bytes):
        return item or b""
    raise JobError(
        f"raw output takes keys and values that are bytes or None, not the {type(item).__name__} "
        f"{brief(item)}: encode it, or set another output.format"
    )


class RawFormat(UndecodedLinesFormat):
    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> bytes:
        texts: list[Any] = [None] * (2 * len(keys))
        texts[0::2], texts[1::2] = keys, values
        return b"".join(texts if types_in(texts) == {bytes} else map(_raw_bytes, texts))

    def encode_batch(self, batch: Any) -> Any:
        from mapreduce.arrow.types import family
        from mapreduce.formats.write.arrow_text import joined_rows, pair_columns

        columns = pair_columns(batch)
        are_bytes = all(family(column.type) == "bytes" for column in columns)
        if are_bytes and (data := joined_rows(columns, b"", b"")) is not None:
            return data
        return super().encode_batch(batch)
