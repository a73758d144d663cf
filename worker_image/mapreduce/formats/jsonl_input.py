"""`jsonl`: `None`, and the JSON value on each line."""

import json
import re
from collections.abc import Iterator
from itertools import compress
from typing import Any

import msgspec
import numpy as np

from mapreduce.formats.batches import Batch, records_to_batch
from mapreduce.formats.decoding import decode_record
from mapreduce.formats.lines import Chunk, line_chunks, line_ends, with_lf
from mapreduce.formats.piece import OpenPiece, RecordBlock, excerpt

_decode = msgspec.json.Decoder().decode
_NOT_STRICT_JSON = (msgspec.MsgspecError, ValueError, RecursionError)
_NOTHING = object()
_OPENS_DOCUMENT = re.compile(r"\s*(?:[\[{]|\[.*,|[\[{].*[\[{])")


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return (_block(piece, chunk) for chunk in line_chunks(piece))


def batches(piece: OpenPiece) -> Iterator[Batch]:
    """Arrow's own inference turns some text into times and large ints into floats. So Python's
    values decide the columns, and Arrow reads on for as long as the lines fit them."""
    schema = None
    for chunk in line_chunks(piece):
        batch = None if schema is None else _arrow_batch(piece, chunk, schema)
        if batch is None and (block := _block(piece, chunk)):
            batch = records_to_batch(block)
            schema = batch.records.schema if type(block.values[0]) is dict else None
        if batch is not None:
            yield batch


def _arrow_batch(piece: OpenPiece, chunk: Chunk, schema: Any) -> Batch | None:
    import pyarrow as pa
    from pyarrow import json as arrow_json

    flat = {pa.string(), pa.int64(), pa.float64(), pa.bool_()}
    if piece.layout.encoding != "utf-8" or not flat.issuperset(schema.types):
        return None
    places = chunk.places(line_ends(chunk.data))
    if (np.frombuffer(chunk.data, np.uint8).take(places - chunk.offset) != ord("{")).any():
        return None
    try:
        table = arrow_json.read_json(
            pa.BufferReader(chunk.data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except pa.ArrowInvalid:
        return None
    floats = [column.to_numpy() for column in table.columns if column.type == pa.float64()]
    if table.num_rows != len(places) or any((abs(each) >= 2**53).any() for each in floats):
        return None
    return Batch(table.combine_chunks().to_batches()[0], places)


def _block(piece: OpenPiece, chunk: Chunk) -> RecordBlock:
    places = chunk.places(line_ends(chunk.data)).tolist()
    try:
        data = with_lf(chunk.data)
        if piece.layout.encoding != "utf-8":
            data = data.decode(piece.layout.encoding, piece.layout.errors).encode()
        lines = data.split(b"\n")
        # Line by line, because `decode_lines` also takes two values on a line, or one on several.
        values = list(map(_decode, filter(None, lines)))
    except _NOT_STRICT_JSON:
        found = {
            offset: value
            for offset, line in zip(places, chunk.data.splitlines(), strict=True)
            if (value := _parse(piece, line, offset)) is not _NOTHING
        }
        return RecordBlock(piece.path, [None] * len(found), list(found.values()), list(found))
    if len(values) < len(places):
        places = list(compress(places, lines))
    return RecordBlock(piece.path, [None] * len(values), values, places)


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
    problem = (
        f"the line {excerpt(text)} is not JSON ({problem}); jsonl needs one whole value on each "
        "line, so for a document of several lines set format: file or a reader"
    )
    if offset == 0 and _OPENS_DOCUMENT.fullmatch(text):
        # Skipping would keep those of its lines that happen to be values.
        raise piece.bad_file("offset 0", problem)
    piece.bad_record(f"offset {offset}", problem)
    return _NOTHING
