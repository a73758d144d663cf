"""JSON Lines output."""

import json
from collections.abc import Sequence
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
_REFUSALS = (TypeError, ValueError, msgspec.EncodeError)


def _json_keys(value: Any) -> Any:
    """With every dict key as the string that Python's `json` makes of it."""
    if isinstance(value, dict):
        named = {
            json.dumps(key) if key is None or isinstance(key, bool) else key: _json_keys(item)
            for key, item in value.items()
        }
        if len(named) < len(value):
            raise ValueError("two keys of a dict have the same JSON form")
        return named
    return [_json_keys(item) for item in value] if isinstance(value, list | tuple) else value


def to_json(value: Any) -> bytes:
    try:
        try:
            return _encoder.encode(value)
        except TypeError:
            return _encoder.encode(_json_keys(value))
        except UnicodeEncodeError:
            # Only escapes can hold a lone surrogate, and msgspec writes none.
            return json.dumps(value, separators=(",", ":"), default=_through_msgspec).encode()
    except _REFUSALS as error:
        raise JobError(
            f"JSON cannot hold {brief(value)} ({error}): change it, or set output.format to pairs"
        ) from None


def _through_msgspec(value: Any) -> Any:
    return json.loads(_encoder.encode(value))


def _lines(rows: Sequence[Any]) -> bytes:
    try:
        return _encoder.encode_lines(rows)
    except _REFUSALS:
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
