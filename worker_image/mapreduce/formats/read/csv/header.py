"""A CSV file's first row: the names that it gives, and whether the rows below fit under it."""

import csv
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence

from mapreduce.errors import JobError
from mapreduce.formats.read.csv.delimiter import DELIMITERS, setting, unquoted
from mapreduce.formats.read.csv.row_ends import delimiter_bytes
from mapreduce.formats.read.decoding import undecodable_byte
from mapreduce.formats.read.dict_rows import dict_builder
from mapreduce.formats.read.file_format import MAX_RECORD_BYTES, FileFormat
from mapreduce.formats.read.first_records import mostly_bad
from mapreduce.formats.read.folder_fields import to_read
from mapreduce.formats.read.piece import OpenPiece, excerpt

SKIP_ROWS_ADVICE = "if there is a title above the header, set skipRows"
_LONGEST_TITLE = 2048

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def parse_row(text: str, format: FileFormat) -> list[str]:
    if '"' not in text and not format.spaced:
        return text.rstrip("\r\n").split(format.delimiter)
    return next(csv.reader([text], delimiter=format.delimiter, skipinitialspace=format.spaced))


class Header:
    """With `header: false`, the first row gives only the number of columns."""

    def __init__(self, piece: OpenPiece, row: bytes, offset: int) -> None:
        self._piece = piece
        self._position = f"offset {offset}"
        options = piece.format.options
        self.row = row.rstrip(b"\r\n")
        self.is_data = options.header is False
        fields = parse_row(self._decode(offset), piece.format)
        if self.is_data:
            fields = options.columns or [f"column{n}" for n in range(1, len(fields) + 1)]
        self.width = len(fields)
        self.named = self.width
        """Spreadsheets save empty columns after the last one with a name."""
        while self.named > 1 and not fields[self.named - 1]:
            self.named -= 1
        if self.named == 1 < self.width and not self._title_is_ruled_out:
            problem = f"the header, {excerpt(self.row)}, is one name padded with empty fields"
            raise piece.bad_file(self._position, f"{problem}; {self._title_advice}")
        self.names = to_read(piece, fields[: self.named]) or fields[: self.named]
        piece.header = () if self.is_data else self.names
        self._check_names(fields[: self.named])
        indices = {name: index for index, name in enumerate(fields[: self.named])}
        self.indices = [indices[name] for name in self.names]
        self.to_dicts = dict_builder(tuple(self.names), tuple(self.indices), self.width)
        self._delimiter = delimiter_bytes(piece)
        self._blanks = b" \r\n" if piece.format.spaced else b"\r\n"

    def is_blank(self, row: bytes) -> bool:
        """A spreadsheet saves a blank row as delimiters alone. Quotes make it a record."""
        if not row.replace(self._delimiter, b"").strip(self._blanks):
            return True
        return self.width > 1 and row.isspace() and self._delimiter not in row

    def misfit(self, fields: Sequence[str]) -> str | None:
        """Why a row does not fit under this header."""
        if len(fields) != self.width:
            if not self.is_data:
                expected = f"the header, {excerpt(self.row)}, has {self.width}"
            elif self._piece.format.options.columns:
                expected = f"columns names {self.width}"
            else:
                expected = f"the first row has {self.width}"
            return f"has {len(fields)} field{'s' * (len(fields) != 1)}, but {expected}"
        if any(fields[self.named :]):
            return f"has a value in a column that the header, {excerpt(self.row)}, does not name"
        return None

    @property
    def _title_is_ruled_out(self) -> bool:
        """The manifest says that no title is left above the header."""
        options = self._piece.format.options
        return options.skip_rows == 0 or bool(options.skip_rows and options.header is not None)

    @property
    def _title_advice(self) -> str:
        if self._piece.format.options.skip_rows:
            return "if a title is left above the header, raise skipRows, and if not, state header"
        return f"{SKIP_ROWS_ADVICE} (0 if none)"

    def may_be_title(self, up_to: int) -> bool:
        """A title of several lines passes for a table of one column, until the real one starts."""
        return self.named == 1 and not self._title_is_ruled_out and up_to < _LONGEST_TITLE

    def title_error(self, text: str, misfit: str, offset: int) -> JobError:
        problem = f"the row {excerpt(text)} {misfit}; {self._title_advice}"
        return self._piece.bad_file(f"offset {offset}", problem)

    def refuse_title(self, first_rows: Sequence[tuple[int, bytes]]) -> None:
        """Judge the header by the rows under it. Skipping them one by one would hide its fault."""
        format = self._piece.format
        offsets = [offset for offset, _ in first_rows]
        texts = [row.decode(format.encoding, "replace") for _, row in first_rows]
        rows = [parse_row(text, format) for text in texts]
        misfits = list(map(self.misfit, rows))
        if misfits[0] and self.may_be_title(0):
            raise self.title_error(texts[0], misfits[0], offsets[0])
        if format.options.delimiter is None and (self.width == 1 or misfits[0]):
            self._refuse_other_delimiter(texts, offsets[0])
        if self._title_is_ruled_out or not any(misfits):
            return
        alike = len(rows) > 1 and len(rows[0]) == len(rows[1]) >= self.width
        # The rows under a title are all wrong in the same way, which ragged rows are not.
        usual = max(filter(None, misfits), key=misfits.count)
        bad = [all(misfits) or misfit == usual for misfit in misfits[self.is_data :]]
        if (alike and all(misfits[:2])) or mostly_bad(bad):
            first, misfit = next(each for each in enumerate(misfits) if each[1])
            problem = f"{misfit}, and others do not fit either"
            raise self.title_error(texts[first], problem, offsets[first])

    def _refuse_other_delimiter(self, texts: Sequence[str], offset: int) -> None:
        """Under a title, a table with another delimiter would pass for one column."""
        ours, lower = self._piece.format.delimiter, texts[-max(2, len(texts) // 2) :]
        if len(lower) < 2 or ours == "\t":
            return
        enough = len(lower) // 2 + 1 if self.width == 1 else len(lower)
        for other in DELIMITERS.replace(ours, ""):
            ((count, rows),) = Counter(unquoted(t).count(other) for t in lower).most_common(1)
            if count and rows >= enough:
                raise self._piece.bad_file(
                    f"offset {offset}",
                    f"{other!r} splits the rows evenly, but not the first, {excerpt(self.row)}; "
                    f"{SKIP_ROWS_ADVICE}, and if it separates no fields, set {setting(ours)}",
                )

    def is_repeated(self, row: bytes, offset: int) -> bool:
        """Whether the first row of a joined file is this header again, however it is quoted."""
        if self.is_data:
            return False
        format = self._piece.format
        ours, theirs = (
            parse_row(each.removeprefix(BOM_UTF8).decode(format.encoding, "replace"), format)
            for each in (self.row, row)
        )
        if ours != theirs and sorted(map(str.lower, ours)) == sorted(map(str.lower, theirs)):
            raise self._piece.bad_file(
                f"offset {offset}",
                f"a joined file has its columns in another order or case, {excerpt(row)}: "
                "read them as separate files",
            )
        return ours == theirs

    def _decode(self, offset: int) -> str:
        format = self._piece.format
        try:
            # A row of data is judged later, when it can be skipped.
            return self.row.decode(format.encoding, "replace" if self.is_data else format.errors)
        except UnicodeDecodeError as error:
            problem = undecodable_byte(self._piece, error, offset)
            raise self._piece.bad_file(self._position, problem) from None

    def _check_names(self, fields: Sequence[str]) -> None:
        counts = Counter(fields)
        for name in self.names:
            if counts[name] > 1:
                raise self._piece.bad_file(
                    self._position,
                    f"the header, {excerpt(self.row)}, repeats the column name {name!r}: set "
                    "columns to read only others, or name them all with columns, header: false "
                    f"and skipRows: 1; {SKIP_ROWS_ADVICE}",
                )
            if counts[name] == 0:
                raise self._piece.bad_file(
                    self._position,
                    f"columns names {name!r}, which is not in the header, {excerpt(self.row)}; "
                    f"if the file has no header, set header: false; {SKIP_ROWS_ADVICE}",
                )
