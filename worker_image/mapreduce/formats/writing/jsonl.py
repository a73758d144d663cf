"""JSON Lines output."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mapreduce.errors import JobError
from mapreduce.formats.writing.format import BytesFormat
from mapreduce.formats.writing.rows import all_none, as_columns, as_row, brief

if TYPE_CHECKING:
    from mapreduce.formats.writing.schema import DeclaredSchema


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
_packer = msgspec.msgpack.Encoder(enc_hook=_plain)
_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
_REFUSALS = (TypeError, ValueError, msgspec.EncodeError)


def _lost_a_float(value: Any, encoded: bytes) -> bool:
    """Whether NaN or an infinity may have become null. MessagePack finds out at C's speed."""
    try:
        return b"null" in encoded and bool(_NOT_FINITE.search(_packer.encode(value)))
    except (OverflowError, *_REFUSALS):
        return True


def _as_python_writes(value: Any) -> Any:
    """With dict keys, NaN and the infinities as Python's `json` writes them."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        named = {_name(key): _as_python_writes(item) for key, item in value.items()}
        if len(named) < len(value):
            raise ValueError("two keys of a dict have the same JSON form")
        return named
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_as_python_writes, value))
    if isinstance(value, float) and not math.isfinite(value):
        return msgspec.Raw(json.dumps(value))
    return value


def _name(key: Any) -> Any:
    return json.dumps(key) if key is None or isinstance(key, bool) else key


def to_json(value: Any) -> bytes:
    try:
        try:
            with suppress(TypeError):
                if not _lost_a_float(value, encoded := _encoder.encode(value)):
                    return encoded
            return _encoder.encode(_as_python_writes(value))
        except UnicodeEncodeError:
            # Only escapes can hold a lone surrogate, and msgspec writes none.
            return json.dumps(value, separators=(",", ":"), default=_through_msgspec).encode()
    except _REFUSALS as error:
        raise JobError(
            f"JSON cannot hold {brief(value)} ({error}): change it, or set output.format to pairs"
        ) from None


def _through_msgspec(value: Any) -> Any:
    return json.loads(_encoder.encode(_as_python_writes(value)))


def _lines(rows: Sequence[Any]) -> bytes:
    with suppress(*_REFUSALS):
        if not _lost_a_float(rows, encoded := _encoder.encode_lines(rows)):
            return encoded
    return b"\n".join(map(to_json, rows)) + b"\n"


class JsonlFormat(BytesFormat):
    def __init__(self, extension: str, compression: str, declared: "DeclaredSchema | None") -> None:
        super().__init__(extension, compression)
        self._declared = declared

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> bytes:
        if self._declared:
            table = self._declared.from_columns(as_columns(keys, values), len(keys))
            return _lines(table.to_pylist())
        if all_none(keys):
            return _lines(values)
        pairs = zip(keys, values, strict=True)
        return _lines([value if key is None else as_row(key, value) for key, value in pairs])

    def encode_batch(self, batch: Any) -> bytes:
        if self._declared:
            return _lines(self._declared.from_batch(batch).to_pylist())
        encoded: bytes = super().encode_batch(batch)
        return encoded
