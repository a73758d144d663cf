"""JSON Lines output."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from mapreduce.errors import JobError
from mapreduce.formats.read.dict_rows import batch_rows
from mapreduce.formats.write.format import OutputFormat
from mapreduce.formats.write.pairs_as_rows import all_none, as_columns, as_row, brief
from mapreduce.values import capture, numpy_type

if TYPE_CHECKING:
    from mapreduce.formats.write.declared_schema import DeclaredSchema


def _is_numpy(value: Any) -> bool:
    return isinstance(value, (numpy_type("ndarray"), numpy_type("generic")))


def _from_numpy(value: Any) -> Any:
    if value.dtype.kind not in "mM":
        return value.tolist()
    # `tolist` would turn times in nanoseconds into ints.
    return list(map(_from_numpy, value)) if value.ndim else capture(value[()])


def _plain(value: Any) -> Any:
    if _is_numpy(value):
        return _from_numpy(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
_decoder = msgspec.json.Decoder()
_packer = msgspec.msgpack.Encoder(enc_hook=_plain)
_WORTH_NUMPY = 1024
_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]")
_NUMERIC_NAME = re.compile(rb'"(?<=[{,]")[-0-9]')
_REFUSALS = (TypeError, ValueError, msgspec.EncodeError)


def _lost_a_float(value: Any, encoded: bytes) -> bool:
    """Whether NaN or an infinity may have become null. MessagePack finds out at C's speed."""
    try:
        return b"null" in encoded and bool(_NOT_FINITE.search(_packer.encode(value)))
    except (OverflowError, *_REFUSALS):
        return True


def _may_repeat_a_name(encoded: bytes) -> bool:
    """A key that is a number or a date becomes a name, which a string beside it may have too."""
    if len(encoded) < _WORTH_NUMPY:
        suspect = bool(_NUMERIC_NAME.search(encoded))
    else:
        import numpy as np

        view = np.frombuffer(encoded, np.uint8)
        is_numeric = view[2:] - ord("-") <= ord("9") - ord("-")
        quoted_digits = ((view[1:-1] == ord('"')) & is_numeric).nonzero()[0]
        before = view[quoted_digits].tobytes()
        suspect = b"{" in before or b"," in before
    if not suspect:
        return False
    try:
        return _encoder.encode(_decoder.decode_lines(encoded)).count(b'":') != encoded.count(b'":')
    except msgspec.DecodeError:
        return True


def _is_faithful(value: Any, encoded: bytes) -> bool:
    return not (_lost_a_float(value, encoded) or _may_repeat_a_name(encoded))


def _as_python_writes(value: Any) -> Any:
    """With dict keys, NaN and the infinities as Python's `json` writes them."""
    if _is_numpy(value):
        value = _from_numpy(value)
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
    if isinstance(key, str):
        return key
    if key is None or isinstance(key, bool):
        return json.dumps(key)
    (name,) = _decoder.decode(_encoder.encode({key: 0}))
    return name


def to_json(value: Any) -> bytes:
    try:
        try:
            with suppress(TypeError):
                if _is_faithful(value, encoded := _encoder.encode(value)):
                    return encoded
            return _encoder.encode(_as_python_writes(value))
        except UnicodeEncodeError:
            # Only escapes can hold a lone surrogate, and msgspec writes none.
            named = _as_python_writes(value)
            return json.dumps(named, separators=(",", ":"), default=_through_msgspec).encode()
    except _REFUSALS as error:
        raise JobError(
            f"JSON cannot hold {brief(value)} ({error}): change it, or set output.format to pairs"
        ) from None


def _through_msgspec(value: Any) -> Any:
    return json.loads(_encoder.encode(_as_python_writes(value)))


def _lines(rows: Sequence[Any]) -> bytes:
    with suppress(*_REFUSALS):
        if _is_faithful(rows, encoded := _encoder.encode_lines(rows)):
            return encoded
    return b"\n".join(map(to_json, rows)) + b"\n"


class JsonlFormat(OutputFormat):
    def __init__(self, extension: str, compression: str, declared: "DeclaredSchema | None") -> None:
        super().__init__(extension, compression)
        self._declared = declared

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> bytes:
        if self._declared:
            table = self._declared.from_columns(as_columns(keys, values), len(keys))
            return _lines(batch_rows(table))
        if all_none(keys):
            return _lines(values)
        pairs = zip(keys, values, strict=True)
        return _lines([value if key is None else as_row(key, value) for key, value in pairs])

    def encode_batch(self, batch: Any) -> Any:
        if self._declared:
            return _lines(batch_rows(self._declared.from_batch(batch)))
        return super().encode_batch(batch)
