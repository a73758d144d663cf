"""Records of any format as the lines that a command reads. Every line ends with LF."""

from collections.abc import Iterator, Sequence
from operator import methodcaller
from typing import Any

import msgspec

from mapreduce.errors import JobError
from mapreduce.formats.compiled import count_byte
from mapreduce.formats.read.line_chunks import LF, line_chunks, with_lf
from mapreduce.formats.read.piece import OpenPiece
from mapreduce.formats.write.text_output import TextFormat


def count_lines(data: bytes) -> int:
    return count_byte(data, b"\n")


def undecoded_lines(piece: OpenPiece) -> Iterator[bytes]:
    for chunk in line_chunks(piece, as_text=False):
        data = with_lf(chunk.data)
        yield data if data[-1] == LF else data + b"\n"


def records_as_lines(format: str, keys: Sequence[Any], values: Sequence[Any]) -> bytes:
    if format == "zip":  # Only in a sample, which does not keep its records' files.
        format = "text" if type(values[0]) is str else "file" if keys[0] else "jsonl"
    if format == "tar":
        values = [{"key": key, **members} for key, members in zip(keys, values, strict=True)]
    if format in ("csv", "jsonl", "json", "parquet", "arrow", "warc", "tar"):
        return msgspec.json.Encoder(enc_hook=methodcaller("isoformat")).encode_lines(values)
    return pairs_as_lines([None] * len(values) if format == "text" else keys, values)


def pairs_as_lines(keys: Sequence[Any], values: Sequence[Any]) -> bytes:
    try:
        return TextFormat().encode(keys, values) if len(keys) else b""
    except JobError as error:
        problem = str(error).removesuffix(": set output.format to jsonl")
        raise JobError(f"a step with a command passes pairs as text, and {problem}") from None
