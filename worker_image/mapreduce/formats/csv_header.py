"""What a CSV file's first row says about the rest, and the signs that it is not a header."""

import csv
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Sequence

from mapreduce.errors import JobError
from mapreduce.formats.csv_rows import delimiter_bytes
from mapreduce.formats.csv_titles import header_below
from mapreduce.formats.decoding import undecodable_byte
from mapreduce.formats.dict_rows import dict_builder
from mapreduce.formats.first_records import mostly_bad
from mapreduce.formats.layout import MAX_RECORD_BYTES
from mapreduce.formats.piece import OpenPiece, excerpt

SKIP_ROWS_ADVICE = "if there is a title above the header, set skipRows"
_OTHER_DELIMITERS = ";\t|,"
_LONGEST_TITLE = 2048

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


def parse_row(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.rstrip("\r\n").split(delimiter)
    return next(csv.reader([text], delimiter=delimiter))


def _unquoted(text: str) -> str:
    return re.sub(r'"[^"]*"', "", text)


def _likelier_delimiter(text: str, delimiter: str) -> str:
    unquoted = _unquoted(text)
    likeliest = max(_OTHER_DELIMITERS, key=unquoted.count)
    return likeliest if unquoted.count(likeliest) > unquoted.count(delimiter) else ""


class Header:
    """With `header: false`, the first row gives only the number of columns."""

    def __init__(self, piece: OpenPiece, row: bytes, offset: int) -> None:
        self._piece = piece
        self._position = f"offset {offset}"
        options = piece.layout.options
        self.row = row.rstrip(b"\r\n")
        self.is_data = options.header is False
        text = self._decode(offset)
        fields = parse_row(text, piece.layout.delimiter)
        self._check_delimiter(text, len(fields))
        if self.is_data:
            fields = options.columns or [f"column{n}" for n in range(1, len(fields) + 1)]
        self.width = len(fields)
        self.named = self.width
        """Spreadsheets save empty columns after the last one with a name."""
        while self.named > 1 and not fields[self.named - 1]:
            self.named -= 1
        self.names = options.columns or fields[: self.named]
        self._check_names(fields[: self.named])
        places = {name: index for index, name in enumerate(fields[: self.named])}
        self.indices = [places[name] for name in self.names]
        self.to_dicts = dict_builder(tuple(self.names), tuple(self.indices), self.width)
        self._delimiter = delimiter_bytes(piece)

    def is_blank(self, row: bytes) -> bool:
        """A spreadsheet saves a blank row as delimiters alone. Quotes make it a record."""
        if not row.replace(self._delimiter, b"").strip(b"\r\n"):
            return True
        return self.width > 1 and row.isspace() and self._delimiter not in row

    def misfit(self, fields: Sequence[str]) -> str | None:
        """Why a row does not fit under this header."""
        if len(fields) != self.width:
            if not self.is_data:
                expected = f"the header, {excerpt(self.row)}, has {self.width}"
            elif self._piece.layout.options.columns:
                expected = f"columns names {self.width}"
            else:
                expected = f"the first row has {self.width}"
            return f"has {len(fields)} field{'s' * (len(fields) != 1)}, but {expected}"
        if any(fields[self.named :]):
            return f"has a value in a column that the header, {excerpt(self.row)}, does not name"
        return None

    @property
    def _is_settled(self) -> bool:
        """The manifest says that no title is left above the header."""
        options = self._piece.layout.options
        return options.skip_rows == 0 or bool(options.skip_rows and options.header is not None)

    @property
    def _title_advice(self) -> str:
        if self._piece.layout.options.skip_rows:
            return "if a title is left above the header, raise skipRows, and if not, state header"
        return f"{SKIP_ROWS_ADVICE} (0 if none)"

    def may_be_title(self, up_to: int) -> bool:
        """A title of several lines passes for a table of one column, until the real one starts."""
        return self.named == 1 and not self._is_settled and up_to < _LONGEST_TITLE

    def title_error(self, text: str, misfit: str, offset: int) -> JobError:
        problem = f"the row {excerpt(text)} {misfit}; {self._title_advice}"
        return self._piece.bad_file(f"offset {offset}", problem)

    def refuse_title(self, first_rows: Sequence[tuple[int, bytes]]) -> None:
        """Judge the header by the rows under it. Skipping them one by one would hide its fault."""
        layout = self._piece.layout
        offsets = [offset for offset, _ in first_rows]
        texts = [row.decode(layout.encoding, "replace") for _, row in first_rows]
        rows = [parse_row(text, layout.delimiter) for text in texts]
        misfits = list(map(self.misfit, rows))
        if misfits[0] and self.may_be_title(0):
            raise self.title_error(texts[0], misfits[0], offsets[0])
        if layout.options.delimiter is None:
            self._refuse_other_delimiter(texts, misfits, offsets[0])
        if self._is_settled:
            return
        if any(misfits):
            alike = len(rows) > 1 and len(rows[0]) == len(rows[1]) >= self.width
            # The rows under a title are all wrong in the same way, which ragged rows are not.
            usual = max(filter(None, misfits), key=misfits.count)
            bad = [all(misfits) or misfit == usual for misfit in misfits[self.is_data :]]
            if (alike and all(misfits[:2])) or mostly_bad(bad):
                first, misfit = next(each for each in enumerate(misfits) if each[1])
                raise self.title_error(
                    texts[first], f"{misfit}, and others do not fit either", offsets[first]
                )
        if not (self.is_data or layout.options.columns):
            fitting = [index for index, misfit in enumerate(misfits) if not misfit]
            found = header_below(self.names, [rows[index][: self.named] for index in fitting])
            if found is not None:
                problem = (
                    f"{excerpt(self.row)} looks like a title, and "
                    f"{excerpt(texts[fitting[found.row]])} like the header; {self._title_advice}"
                )
                if found.is_sure:
                    raise self._piece.bad_file(self._position, problem)
                self._piece.warn(f"{self._piece.path}: {problem}")

    def _refuse_other_delimiter(
        self, texts: Sequence[str], misfits: Sequence[str | None], offset: int
    ) -> None:
        if self.width > 1:
            self._refuse_decimal_commas(texts[0])
        if len(texts) < 2 or not (self.width == 1 or misfits[0]):
            return
        delimiter = self._piece.layout.delimiter
        likelier = _likelier_delimiter(texts[0], delimiter)
        if not likelier:
            return
        is_even = len({_unquoted(text).count(likelier) for text in texts}) == 1
        if is_even or (self.width == 1 and likelier == _likelier_delimiter(texts[1], delimiter)):
            problem = f"{self._wrong_delimiter(texts[0], likelier)}; {SKIP_ROWS_ADVICE}"
            raise self._piece.bad_file(f"offset {offset}", problem)

    def _refuse_decimal_commas(self, first: str) -> None:
        """Where semicolons separate the fields, rows such as `1,5;2` may split evenly at commas."""
        header = self.row.decode(self._piece.layout.encoding, "replace")
        row, names = _unquoted(first), _unquoted(header)
        if self._piece.layout.delimiter != "," or re.search(r"(?<!\d),|,(?!\d)", row):
            return
        if 0 < row.count(";") == names.count(";"):
            raise self._piece.bad_file(self._position, self._wrong_delimiter(header, ";"))

    def _wrong_delimiter(self, text: str, likelier: str) -> str:
        shown = likelier.replace("\t", r"\t")
        return (
            f"the fields of {excerpt(text)} seem not to be separated by "
            f"{self._piece.layout.delimiter!r}: "
            f'set delimiter: "{shown}", or state the delimiter that is right'
        )

    def is_repeated(self, row: bytes, offset: int) -> bool:
        """Whether the first row of a joined file is this header again, however it is quoted."""
        if self.is_data:
            return False
        layout = self._piece.layout
        ours, theirs = (
            parse_row(
                each.removeprefix(BOM_UTF8).decode(layout.encoding, "replace"), layout.delimiter
            )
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
        layout = self._piece.layout
        try:
            # A row of data is judged later, when it can be skipped.
            return self.row.decode(layout.encoding, "replace" if self.is_data else layout.errors)
        except UnicodeDecodeError as error:
            problem = undecodable_byte(self._piece, error, offset)
            raise self._piece.bad_file(self._position, problem) from None

    def _check_delimiter(self, text: str, width: int) -> None:
        layout = self._piece.layout
        if re.fullmatch(r'"?sep=."?', text):
            raise self._piece.bad_file(
                self._position,
                f"{text!r} is a note for spreadsheets, not a row: set skipRows: 1 and delimiter",
            )
        if layout.options.delimiter is not None or (self.is_data and width > 1):
            return
        if likelier := _likelier_delimiter(text, layout.delimiter):
            raise self._piece.bad_file(self._position, self._wrong_delimiter(text, likelier))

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
