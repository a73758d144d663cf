"""`json`: `None`, and each item of a top-level array, or else each whole document.

A file is JSON Lines if its first line is a whole value, unless that is an array and all there is.
"""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from mapreduce.errors import JobError
from mapreduce.formats.compression import TruncatedArchiveError
from mapreduce.formats.read import jsonl_input
from mapreduce.formats.read.arrow_batches import Batch
from mapreduce.formats.read.decoding import transcoding, undecodable_byte
from mapreduce.formats.read.file_format import MAX_RECORD_BYTES
from mapreduce.formats.read.first_records import is_json
from mapreduce.formats.read.piece import OpenPiece, RecordBlock, excerpt
from mapreduce.formats.read.record_blocks import Record, in_blocks
from mapreduce.formats.read.signatures import refuse_other_content

_FILLED = re.compile(r"[^ \t\r\n\ufeff]")
_TWO_LINES = re.compile(r"[\r\n][^\s]|[\r\n][ \t]+\S")
_LINE_END = re.compile(r"[\r\n]")
_CUT_NUMBER = re.compile(r"[.eE+-]{0,2}\Z")
_LONGEST_ARRAY_LINE = 2**20
_decode = json.JSONDecoder().raw_decode


def blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    return jsonl_input.blocks(piece) if _is_lines(piece) else _blocks(piece)


def batches(piece: OpenPiece) -> Iterator[Batch]:
    if _is_lines(piece):
        return jsonl_input.batches(piece)
    return filter(None, (jsonl_input.python_batch(piece, b) for b in _blocks(piece) if b))


def cut_points(piece: OpenPiece) -> Iterator[tuple[range, bytes]]:
    """Lines can be found from anywhere, and a document cannot be cut."""
    if _is_lines(piece):
        yield range(piece.end), b""


class _TextWindow:
    """A window on the file's text, which grows only as far as one value needs."""

    def __init__(self, piece: OpenPiece, errors: str) -> None:
        self._piece = piece
        self._read = transcoding(piece) if piece.format.transcoded_from else piece.read_some
        self._decoder = codecs.getincrementaldecoder(piece.format.encoding)(errors)
        self.text, self.at, self.bytes_read = "", 0, 0

    def more(self) -> bool:
        """Doubles what is left of the window, so that a long value is parsed only a few times."""
        chunks, added = [self.text[self.at :]], 0
        while added <= len(chunks[0]):
            try:
                data = self._read(self._piece.block_bytes)
            except TruncatedArchiveError:
                if added:  # What came before is sound, and the next read fails again.
                    break
                raise
            if not self.bytes_read:
                refuse_other_content(self._piece, data)
            self._piece.tick()
            self.bytes_read, added = self.bytes_read + len(data), added + len(data)
            try:
                chunks.append(self._decoder.decode(data, final=not data))
            except UnicodeDecodeError as error:
                start = self.bytes_read - len(error.object)
                problem = undecodable_byte(self._piece, error, start)
                raise self._piece.bad_file(f"offset {start + error.start}", problem) from None
            if not data:
                break
        self.text, self.at = "".join(chunks), 0
        return bool(added)

    def peek(self) -> str:
        """The next character after any spaces. Empty at the end of the file."""
        while not (match := _FILLED.search(self.text, self.at)):
            self.at = len(self.text)
            if not self.more():
                return ""
        self.at = match.start()
        return match[0]

    def record(self, number: int) -> Record:
        self.peek()
        is_all = False
        while True:
            try:
                value, end = _decode(self.text, self.at)
            except (ValueError, RecursionError) as error:
                problem = getattr(error, "msg", str(error)).removesuffix(" at")
                if is_all:
                    self.at = getattr(error, "pos", self.at)
                    raise self.damage(number, problem) from None
            else:
                if is_all or not _CUT_NUMBER.match(self.text, end):
                    size, self.at = end - self.at, end
                    return Record(None, value, number, size)
            if len(self.text) - self.at > MAX_RECORD_BYTES:
                limit = f"no value ends within {MAX_RECORD_BYTES >> 20} MiB, the limit for a record"
                raise self.damage(number, limit)
            is_all = not self.more()

    def damage(self, number: int, problem: str) -> JobError:
        rest = self.text[self.at : self.at + 100]
        return self._piece.bad_file(
            f"item {number}",
            f"the file is truncated or not JSON ({problem}, at "
            f"{excerpt(rest) if rest else 'its end'}); if each line is a value, set format: jsonl",
        )


def _is_lines(piece: OpenPiece) -> bool:
    if piece.start:
        return True
    head, is_array = _TextWindow(piece, "replace"), False
    with suppress(TruncatedArchiveError):
        is_array = head.peek() == "["
        most = _LONGEST_ARRAY_LINE if is_array else MAX_RECORD_BYTES
        while len(head.text) < most and not _TWO_LINES.search(head.text, head.at) and head.more():
            pass
    piece.rewind()
    first, *rest = _LINE_END.split(head.text[head.at :], maxsplit=1)
    return (not is_array or bool("".join(rest).strip())) and is_json(first)


def _blocks(piece: OpenPiece) -> Iterator[RecordBlock]:
    piece.refuse_growth()
    for block in in_blocks(piece, _records(_TextWindow(piece, piece.format.errors)), "item"):
        values: Any = block.values
        yield jsonl_input.rows_block(piece, values, list(block.positions), block.unit)


def _records(text: _TextWindow) -> Iterator[Record]:
    numbers = count(1)
    if text.peek() != "[":
        while text.peek():  # jq prints one document after another.
            yield text.record(next(numbers))
        return
    text.at += 1
    while text.peek() != "]":
        if (number := next(numbers)) > 1:
            if text.peek() != ",":
                raise text.damage(number, "Expecting ',' or ']'")
            text.at += 1
        yield text.record(number)
    text.at += 1
    if text.peek():
        raise text.damage(next(numbers), "more follows the array")
