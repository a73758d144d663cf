"""CSV output: a header in every part, LF endings, and quotes only where they are needed.

Python's writer leaves a bare CR unquoted before 3.13 and Arrow's quotes every string, so neither
copies a file unchanged.
"""

import csv
import io
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import msgspec

from mapreduce.formats.compression import compressing, decompressing
from mapreduce.formats.write.format import AddChunk, OutputFormat
from mapreduce.formats.write.jsonl_output import to_json
from mapreduce.formats.write.pairs_as_rows import Columns, as_columns, types_in
from mapreduce.formats.write.text_output import PRINTABLE, is_plain, printed, scalar_text, to_bytes

if TYPE_CHECKING:
    from mapreduce.formats.write.declared_schema import DeclaredSchema

# Readers refuse a file with no columns, so an output with no rows at all gets these.
_DEFAULT_NAMES = ["key", "value"]
_CHUNK_WEIGHT = 8 << 20
_FIELD_WEIGHT = 64


class CsvChunk(NamedTuple):
    names: list[str]
    rows: int
    lines: bytes


def _field(item: Any) -> str:
    if not isinstance(item, str | bytes) and hasattr(item, "__len__"):
        return to_json(item).decode()
    return scalar_text(item)


def _blocks(rows: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    block, weight = [], 0
    for row in rows:
        block.append(row)
        if (weight := weight + _FIELD_WEIGHT * len(row) + sum(map(len, row))) >= _CHUNK_WEIGHT:
            yield block
            block, weight = [], 0
    if block:
        yield block


class CsvFormat(OutputFormat):
    def __init__(
        self, extension: str, compression: str, declared: "DeclaredSchema | None", delimiter: str
    ) -> None:
        super().__init__(extension, compression)
        self._declared = declared
        self._delimiter = delimiter
        self._needs_quotes = re.compile(f'[{delimiter}"\r\n]').search
        self.unifies = declared is None
        self.streams = not self.unifies

    def _fields(self, column: Sequence[Any]) -> Sequence[str]:
        kinds = types_in(column)
        if kinds != {str}:
            column = printed(column) if kinds <= PRINTABLE else list(map(_field, column))
        whole = "".join(column)
        if not any(special in whole for special in (self._delimiter, '"', "\r", "\n")):
            return column
        return ['"' + f.replace('"', '""') + '"' if self._needs_quotes(f) else f for f in column]

    def _rows(self, columns: Columns, count: int) -> CsvChunk:
        fields = [self._fields(column) for column in columns.values()]
        if not fields:
            return CsvChunk([], count, b"")
        lines = list(map(self._delimiter.join, zip(*fields, strict=True)))
        # Readers drop a row that looks blank, unless it has a quoted field.
        blank = self._delimiter + " \t"
        if not all(map(str.strip, lines, repeat(blank))):
            for row, line in enumerate(lines):
                if not line.strip(blank):
                    first = fields[0][row]
                    lines[row] = f'"{first}"{line[len(first) :]}'
        return CsvChunk(list(columns), count, to_bytes("\n".join(lines) + "\n"))

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> CsvChunk:
        columns = as_columns(keys, values)
        if self._declared:
            from mapreduce.arrow.to_python import to_columns

            columns = to_columns(self._declared.from_columns(columns, len(keys)))
        return self._rows(columns, len(keys))

    def encode_batch(self, batch: Any) -> CsvChunk:
        from mapreduce.arrow.to_python import to_columns
        from mapreduce.formats.write.arrow_text import joined_rows

        batch = self._declared.from_batch(batch) if self._declared else batch
        names, count = batch.schema.names, batch.num_rows
        delimiter = self._delimiter.encode()
        lines = joined_rows(batch.columns, delimiter, b"\n")
        if (
            lines
            and b'"' not in lines
            and is_plain(lines, count, len(names) - 1, delimiter)
            and not re.search(b"\n[%b \t]*\n" % delimiter, b"\n" + lines)
        ):
            return CsvChunk(names, count, lines)
        return self._rows(to_columns(batch), count)

    def _names(self, schema: bytes) -> list[str]:
        if self._declared:
            return self._declared.names
        return msgspec.json.decode(schema or b"[]", type=list[str]) or _DEFAULT_NAMES

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[AddChunk]:
        names = self._names(schema)
        with compressing(file, self.compression) as packed:
            packed.write(self._rows({name: [name] for name in names}, 1).lines)
            yield lambda chunk: packed.write(self._widened(chunk, names).lines)

    def _parse(self, file: BinaryIO) -> Iterator[list[str]]:
        csv.field_size_limit(sys.maxsize)
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="")
        return csv.reader(text, delimiter=self._delimiter)

    def _widened(self, chunk: CsvChunk, names: list[str]) -> CsvChunk:
        if chunk.names == names:
            return chunk
        columns = zip(*self._parse(io.BytesIO(chunk.lines)), strict=True)
        present = dict(zip(chunk.names, columns, strict=True))
        blank = ("",) * chunk.rows
        return self._rows({name: present.get(name, blank) for name in names}, chunk.rows)

    def schema_of(self, chunk: CsvChunk) -> bytes:
        return msgspec.json.encode(chunk.names)

    def unify(self, schemas: Iterable[bytes]) -> bytes:
        names = chain.from_iterable(map(msgspec.json.decode, schemas))
        return msgspec.json.encode(list(dict.fromkeys(names)))

    def same_columns(self, schema: bytes, unified: bytes) -> bool:
        return self._names(schema) == self._names(unified)

    def read_back(self, file: io.BufferedReader) -> Iterator[CsvChunk]:
        rows = self._parse(decompressing(file, self.compression))
        names = next(rows)
        for block in _blocks(rows):
            yield self._rows(dict(zip(names, zip(*block, strict=True), strict=True)), len(block))
