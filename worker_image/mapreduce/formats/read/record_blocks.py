"""Blocks, for the formats that parse one record at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read.piece import OpenPiece, RecordBlock


class Record(NamedTuple):
    key: Any
    value: Any
    position: int
    size: int


def in_blocks(
    piece: OpenPiece, records: Iterator[Record], unit: str = "offset"
) -> Iterator[RecordBlock]:
    """If the file is truncated, all that follows its last whole record is one bad record."""
    held: list[Record] = []
    size, truncation = 0, None

    def block() -> RecordBlock:
        keys, values, positions, _ = map(list, zip(*held, strict=True))
        return RecordBlock(piece.path, keys, values, positions, unit)

    try:
        for record in records:
            held.append(record)
            if (size := size + record.size) >= piece.block_bytes:
                yield block()
                held, size = [], 0
    except TruncatedArchiveError as error:
        truncation = error
    if held:
        yield block()
    if truncation and not piece.grew():
        piece.bad_record(f"offset {truncation.offset}", truncation.problem)
