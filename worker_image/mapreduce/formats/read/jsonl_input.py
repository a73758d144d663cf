"""`jsonl`: `None`, and the JSON value on each line."""

import io
import json
import sys
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, compress
from typing import Any

import msgspec
import numpy as np

from mapreduce.errors import JobError
from mapreduce.formats.read.arrow_batches import Batch, records_to_batch
from mapreduce.formats.read.decoding import decode_record
from mapreduce.formats.read.first_records import first_records, is_json, mostly_bad
from mapreduce.formats.read.folder_fields import rows_with_fields
from mapreduce.formats.read.line_chunks import CR, Chunk, line_chunks, line_ends
from mapreduce.formats.read.piece import OpenPiece, RecordBlock, excerpt

_decode = msgspec.json.Decoder().decode
_NOT_STRICT_JSON = (msgspec.MsgspecError, ValueError, RecursionError)
_NOTHING = object()
_OR_SET_COLUMNS = "or set columns to read only the fields that you need"
_ONE_VALUE_A_LINE = (
    "jsonl needs one whole value on each line, so for a document of several lines set format: json"
)


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return (_block(piece, chunk) for chunk in _chunks(piece))


def _chunks(piece: OpenPiece) -> Iterator[Chunk]:
    """Skipping must not pick the lines that happen to be values out of another kind of file."""
    if piece.on_bad is None or piece.start or piece.format.options.skip_rows == 0:
        return line_chunks(piece)
    if piece.is_whole:
        first, chunks = first_records(line_chunks(piece), _filled_lines)
    else:
        whole = replace(piece, end=sys.maxsize, on_bad=lambda *_: None)
        first, _ = first_records(line_chunks(whole), _filled_lines)
        piece.file.seek(0)
        chunks = line_chunks(piece)
    broken = [not is_json(line.decode(piece.format.encoding, "replace")) for _, line in first]
    opens_array = sum(broken) > 1 and first[0][1].removeprefix(BOM_UTF8).strip() == b"["
    if opens_array or mostly_bad(broken):
        offset, line = first[broken.index(True)]
        raise piece.bad_file(
            f"offset {offset}",
            f"{sum(broken)} of the first {len(broken)} lines, such as {excerpt(line)}, are not "
            f"JSON; {_ONE_VALUE_A_LINE}; to skip them as bad records, set skipRows: 0",
        )
    return chunks


def _filled_lines(chunk: Chunk) -> Iterator[tuple[int, bytes]]:
    positions = chunk.positions(line_ends(chunk.data)).tolist()
    lines = zip(positions, chunk.data.splitlines(), strict=True)
    return ((offset, line) for offset, line in lines if line.removeprefix(BOM_UTF8).strip())


def batches(piece: OpenPiece) -> Iterator[Batch]:
    """Arrow's own inference turns some text into times and large ints into floats. So Python's
    values decide the columns, and Arrow reads on for as long as the lines fit them."""
    schema = None
    for chunk in _chunks(piece):
        batch = None if schema is None else _arrow_batch(piece, chunk, schema)
        if batch is None and (block := _block(piece, chunk)):
            batch = python_batch(piece, block)
            schema = batch.records.schema if batch and type(block.values[0]) is dict else None
        if batch is not None:
            yield batch


def python_batch(piece: OpenPiece, block: RecordBlock) -> Batch | None:
    try:
        records, positions, _ = records_to_batch(block)
    except JobError as error:
        kept = list(_fitting_alone(piece, block, range(len(block))))
        if len(kept) == len(block):
            raise JobError(f"{error}, {_OR_SET_COLUMNS}") from None
        return python_batch(piece, _only(block, kept)) if kept else None
    for index, field in enumerate(records.schema):
        if field.name in piece.folder_fields and field.type == "null":
            records = records.set_column(index, field.name, records[index].cast("string"))
    return Batch(records, positions)


def _fitting_alone(piece: OpenPiece, block: RecordBlock, rows: range) -> Iterator[int]:
    """A line that not even a batch of its own could hold is a bad record."""
    try:
        records_to_batch(_only(block, rows))
    except JobError as error:
        if half := len(rows) // 2:
            yield from _fitting_alone(piece, block, rows[:half])
            yield from _fitting_alone(piece, block, rows[half:])
        else:
            position = block.position(rows[0])
            problem = f"{str(error).partition(f'{position}: ')[2]}, {_OR_SET_COLUMNS}"
            piece.bad_record(position, problem, json.dumps(block.values[rows[0]]))
    else:
        yield from rows


def _only(block: RecordBlock, rows: Sequence[int]) -> RecordBlock:
    values, positions = ([each[row] for row in rows] for each in (block.values, block.positions))
    return RecordBlock(block.path, [None] * len(rows), values, positions, block.unit)


def _arrow_batch(piece: OpenPiece, chunk: Chunk, schema: Any) -> Batch | None:
    import pyarrow as pa
    from pyarrow import json as arrow_json

    from mapreduce.arrow.buffers import text_scalar

    flat = {pa.string(), pa.int64(), pa.float64(), pa.bool_(), pa.null()}
    if piece.format.encoding != "utf-8" or not flat.issuperset(schema.types):
        return None
    positions = chunk.positions(line_ends(chunk.data))
    if (np.frombuffer(chunk.data, np.uint8).take(positions - chunk.offset) != ord("{")).any():
        return None
    others = "ignore" if piece.format.options.columns else "error"
    try:
        if others == "ignore" and not chunk.data.isascii():
            chunk.data.decode()  # Arrow checks only the text that it keeps.
        table = arrow_json.read_json(
            pa.BufferReader(chunk.data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1),
            arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
        )
        table.validate(full=True)
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    floats = [column.to_numpy() for column in table.columns if column.type == pa.float64()]
    if table.num_rows != len(positions) or any((abs(each) >= 2**53).any() for each in floats):
        return None
    for index, field in enumerate(schema):
        if field.name in piece.folder_fields and table[index].null_count:
            # Arrow does not tell a field that is absent from one that is null.
            is_absent = table[index].null_count == len(positions) and field.type == pa.string()
            if not is_absent or f'"{field.name}"'.encode() in chunk.data:
                return None
            value = text_scalar(piece.folder_fields[field.name])
            table = table.set_column(index, field, pa.repeat(value, len(positions)))
    return Batch(table.combine_chunks().to_batches()[0], positions)


def _block(piece: OpenPiece, chunk: Chunk) -> RecordBlock:
    return rows_block(piece, *_values(piece, chunk), "offset")


def rows_block(piece: OpenPiece, values: list[Any], positions: list[int], unit: str) -> RecordBlock:
    """Parsed values, with `columns` and folder fields applied."""
    columns = piece.format.options.columns
    if columns and set(map(type, values)) != {dict}:
        is_row = [type(value) is dict for value in values]
        for value, position in zip(values, positions, strict=True):
            if type(value) is not dict:
                problem = f"columns needs an object, not {excerpt(json.dumps(value))}"
                piece.bad_record(f"{unit} {position}", problem, json.dumps(value))
        values, positions = [*compress(values, is_row)], [*compress(positions, is_row)]
    if columns and not piece.folder_fields:
        values = [{name: row.get(name) for name in columns} for row in values]
    rows = rows_with_fields(piece, values)
    return RecordBlock(piece.path, [None] * len(rows), rows, positions, unit)


def _values(piece: OpenPiece, chunk: Chunk) -> tuple[list[Any], list[int]]:
    data, format = chunk.data, piece.format
    # `readlines` searches several times as fast as `splitlines`, but only for LF.
    lines = data.splitlines(keepends=True) if CR in data else io.BytesIO(data).readlines()
    positions = list(accumulate(map(len, lines[:-1]), initial=chunk.offset))
    positions[0] -= chunk.bom
    if min(map(len, lines)) <= len(b"\r\n"):
        is_filled = [line[0] not in b"\r\n" for line in lines]
        lines, positions = [*compress(lines, is_filled)], [*compress(positions, is_filled)]
    try:
        texts: Iterable[bytes | str] = lines
        if format.encoding != "utf-8":
            texts = (line.decode(format.encoding, format.errors) for line in lines)
        # Line by line, because `decode_lines` also takes two values on a line, or one on several.
        return list(map(_decode, texts)), positions
    except _NOT_STRICT_JSON:
        found = {
            offset: value
            for offset, line in zip(positions, lines, strict=True)
            if (value := _parse(piece, line.rstrip(b"\r\n"), offset)) is not _NOTHING
        }
        return list(found.values()), list(found)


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
    problem = f"the line {excerpt(text)} is not JSON ({problem}); {_ONE_VALUE_A_LINE}"
    piece.bad_record(f"offset {offset}", problem, text)
    return _NOTHING
