"""`warc`: `None`, and one record of a web archive as a dict.

warcio parses the headers and undoes HTTP's encodings. Its own loop over the records is not used,
because that takes a truncated file for a whole one.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa
from warcio.recordloader import ArcWarcRecord, ArcWarcRecordLoader

from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read.arrow_batches import Batch
from mapreduce.formats.read.arrow_files import checked_columns
from mapreduce.formats.read.file_format import MAX_FILE_RECORD_BYTES
from mapreduce.formats.read.folder_fields import batch_with_fields, rows_with_fields
from mapreduce.formats.read.piece import OpenPiece, RecordBlock, excerpt
from mapreduce.formats.read.record_blocks import Record, in_blocks

_HEADERS = pa.map_(pa.string(), pa.string())
_TYPES = {
    "type": pa.string(),
    "url": pa.string(),
    "date": pa.string(),
    "headers": _HEADERS,
    "http_status": pa.int32(),
    "http_headers": _HEADERS,
    "payload": pa.binary(),
}
_MAX_HEADER_BYTES = 2**20
_CODECS_THAT_WARCIO_LACKS = {"br": "brotli", "zstd": "zstd"}
_TRUNCATED = "the WARC file is truncated"
_loader = ArcWarcRecordLoader(verify_http=False)


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    for block in in_blocks(piece, _records(piece)):
        yield replace(block, values=rows_with_fields(piece, block.values))


def batches(piece: OpenPiece) -> Iterator[Batch]:
    for block in in_blocks(piece, _records(piece)):
        yield Batch(_batch(piece, block.values), block.positions)


def empty_batch(piece: OpenPiece) -> Any:
    return _batch(piece, [])


def cut_points(piece: OpenPiece) -> Iterator[tuple[list[int], bytes]]:
    with suppress(TruncatedArchiveError):  # The last piece's reader reports it.
        for offset, _, length in _headers(piece):
            yield [offset], b""
            _skip(piece, length)


def _names(piece: OpenPiece) -> list[str]:
    return checked_columns(piece, [*_TYPES]) or [*_TYPES]


def _batch(piece: OpenPiece, rows: Any) -> Any:
    schema = pa.schema((name, _TYPES[name]) for name in _names(piece))
    return batch_with_fields(piece, pa.RecordBatch.from_pylist(rows, schema))


def _headers(piece: OpenPiece) -> Iterator[tuple[int, Any, int]]:
    """Each record's offset and headers, and the length of its block, which the caller consumes."""
    offset = start = piece.start
    if offset:
        piece.file.seek(offset)
    blank_lines = 2
    while offset < piece.end and (line := piece.file.readline(_MAX_HEADER_BYTES)):
        if not line.strip():
            offset, blank_lines = offset + len(line), blank_lines + line.endswith(b"\n")
            continue
        if not b"WARC/".startswith(line[:5]):
            raise piece.bad_file(
                f"offset {offset}",
                f"{excerpt(line)} does not start a WARC record: the file is damaged or not WARC",
            )
        start, head = offset, bytearray(line)
        while line.strip() and len(head) < _MAX_HEADER_BYTES:
            head += (line := piece.file.readline(_MAX_HEADER_BYTES))
        if not line.endswith(b"\n") and len(head) < _MAX_HEADER_BYTES:
            raise TruncatedArchiveError(start, _TRUNCATED)
        headers = _loader.http_parser.parse(io.BytesIO(head))
        if line.strip() or not (length := headers.get_header("Content-Length", "")).isdecimal():
            raise piece.bad_file(f"offset {start}", "the WARC record has no valid Content-Length")
        piece.tick()
        yield start, headers, int(length)
        offset, blank_lines = start + len(head) + int(length), 0
    if blank_lines < 2 and not piece.file.read(1):
        raise TruncatedArchiveError(start, _TRUNCATED)


def _skip(piece: OpenPiece, length: int) -> None:
    while length and (data := piece.read_some(min(length, piece.block_bytes))):
        length -= len(data)
        piece.tick()


def _records(piece: OpenPiece) -> Iterator[Record]:
    names = _names(piece)
    for offset, headers, length in _headers(piece):
        row = None
        if length > MAX_FILE_RECORD_BYTES:
            _skip(piece, length)
        elif len(block := piece.file.read(length)) < length:
            raise TruncatedArchiveError(offset, _TRUNCATED)
        else:
            row = _row(headers, block)
        if row is None or len(row["payload"]) > MAX_FILE_RECORD_BYTES:
            problem = f"the record is larger than {MAX_FILE_RECORD_BYTES >> 20} MiB, the limit"
            piece.bad_record(f"offset {offset}", problem)
        else:
            size = headers.total_len + max(length, len(row["payload"]))
            yield Record(None, {name: row[name] for name in names}, offset, size)


def _row(headers: Any, block: bytes) -> dict[str, Any]:
    kind, stream = headers.get_header("WARC-Type"), io.BytesIO(block)
    # wget puts the URL in angle brackets.
    url = headers.get_header("WARC-Target-URI", "").removeprefix("<").removesuffix(">")
    http = _loader.load_http_headers(kind, url, stream, len(block))
    status = http.get_statuscode() if http and kind != "request" else ""
    content = ArcWarcRecord("warc", kind, headers, stream, http, None, len(block)).content_stream()
    payload = content.read(MAX_FILE_RECORD_BYTES + 1)
    fields = _joined((name.lower(), text) for name, text in http.headers) if http else None
    if fields and (codec := _CODECS_THAT_WARCIO_LACKS.get(fields.get("content-encoding", ""))):
        with suppress(OSError):  # As with gzip, a crawler may have stored the body decoded.
            payload = _decompressed(payload, codec)
    return {
        "type": kind,
        "url": url or None,
        "date": headers.get_header("WARC-Date"),
        "headers": _joined(headers.headers),
        "http_status": int(status) if len(status) == 3 and status.isdecimal() else None,
        "http_headers": fields,
        "payload": payload,
    }


def _decompressed(data: bytes, codec: str) -> bytes:
    stream, result = pa.CompressedInputStream(pa.BufferReader(data), codec), bytearray()
    while len(result) <= MAX_FILE_RECORD_BYTES and (chunk := stream.read(2**20)):
        result += chunk
    return bytes(result)


def _joined(fields: Any) -> dict[str, str]:
    """The values of a repeated name are joined with commas, as HTTP allows."""
    joined: dict[str, str] = {}
    for name, text in fields:
        joined[name] = f"{joined[name]}, {text}" if name in joined else text
    return joined
