"""`jsonl`: `None`, and the JSON value on each line."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from mapreduce.formats.decoding import decode_record
from mapreduce.formats.lines import Chunk, line_chunks, line_ends, with_lf
from mapreduce.formats.piece import OpenPiece, RecordBlock, excerpt

_decode = msgspec.json.Decoder().decode
_NOT_STRICT_JSON = (msgspec.MsgspecError, ValueError, RecursionError)
_NOTHING = object()


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    for chunk in line_chunks(piece):
        places = chunk.places(line_ends(chunk.data)).tolist()
        values = _all_at_once(piece, chunk, len(places))
        if values is None:
            found = {
                offset: value
                for offset, line in zip(places, chunk.data.splitlines(), strict=True)
                if (value := _parse(piece, line, offset)) is not _NOTHING
            }
            places, values = list(found), list(found.values())
        yield RecordBlock(piece.path, [None] * len(values), values, places)


def _all_at_once(piece: OpenPiece, chunk: Chunk, count: int) -> list[Any] | None:
    # Line by line, because `decode_lines` also takes two values on a line, or one on several.
    data = with_lf(chunk.data)
    try:
        if piece.layout.encoding != "utf-8":
            data = data.decode(piece.layout.encoding, piece.layout.errors).encode()
        return list(map(_decode, data.split(b"\n")[:count]))
    except _NOT_STRICT_JSON:
        return None


def _parse(piece: OpenPiece, line: bytes, offset: int) -> Any:
    text = decode_record(piece, line, offset)
    # Files joined with `cat` bring their BOMs, which can be no part of a value.
    if text is None or not (text := text.removeprefix("\ufeff").rstrip(" \t")):
        return _NOTHING
    try:
        return _decode(text)
    except _NOT_STRICT_JSON:
        pass
    try:
        # Python also writes and reads NaN, Infinity and lone surrogates.
        return json.loads(text)
    except json.JSONDecodeError as error:
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    except (ValueError, RecursionError) as error:
        problem = str(error)
    piece.bad_record(
        f"offset {offset}",
        f"the line {excerpt(text)} is not JSON ({problem}); jsonl needs one whole value on each "
        "line, so for a document of several lines set format: file or a reader",
    )
    return _NOTHING
