"""The signs that a CSV file's first row is a title, though the rows below have as many fields.

A clean file may show any one of them. So a file is refused only if a row of names stands above
numbers or dates, and either the first row reads as a title or the names are such as headers have.
Weaker signs bring a warning.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

Fields = Sequence[str]

_LONGEST_TITLE = 5
_LONG_COLUMN = 8
_IDENTIFIER = re.compile(r"[a-z_][\w.-]*|")
_VALUE = re.compile(r"[-+($€£]*\.?\d[\d.,:/ TZ+-]*(?:[eE][-+]?\d+)?[%)€]?")
_YEAR = re.compile(r"(?<!\w)(?:19|20)\d\d(?!\w)")
_LETTER = re.compile(r"[^\W\d_]")
_NO_VALUE = frozenset(
    {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "\\n", "none", "nil", "unknown", "missing"}
    | {"tbd", "inf", "-inf", "total", "all"}
)

_USUAL_NAME = re.compile(
    r"(?i)(?:.*[ _])?"
    r"(?:id|price|cost|amount|qty|quantity|score|age|revenue|date)s?"
)


class Suspect(NamedTuple):
    row: int
    is_sure: bool


def header_below(first: Fields, rows: Sequence[Fields]) -> Suspect | None:
    """Which of the next rows seems to be the real header."""
    if all(map(_IDENTIFIER.fullmatch, first)) and all(first[1:]):
        return None
    doubt = None
    for index, row in enumerate(rows[:_LONGEST_TITLE]):
        is_title = _reads_as_title(first, row)
        if (index and not is_title) or row == first or not _are_names(row):
            continue
        typed = {
            name: length
            for column, name in enumerate(row)
            if name and (length := _values_under(column, rows[index + 1 :]))
        }
        if typed and (is_title or any(map(_USUAL_NAME.fullmatch, typed))):
            return Suspect(index, is_sure=True)
        is_likely = len(typed) > 1 or sum(typed.values()) >= _LONG_COLUMN
        if not index and (is_title or is_likely or (typed and _hints_at_title(first))):
            doubt = Suspect(index, is_sure=False)
    return doubt


def _hints_at_title(first: Fields) -> bool:
    """It holds a year, or is a phrase that is set in from the margin."""
    return any(map(_YEAR.search, first)) or (not first[0] and " " in first[-1])


def _reads_as_title(first: Fields, row: Fields) -> bool:
    """As `Sales, May`, `Sales,,May`, `Report:,Sales` or `# Sales` does, unlike the row."""
    prose = all(field.startswith(" ") for field in first[1:] if field)
    if prose and any(first[1:]) and not any(field.startswith(" ") for field in row):
        return True
    is_label = first[0].endswith(":") and not first[-1].endswith(":")
    return is_label or first[0].startswith("# ") or not all(first[1:])


def _are_names(row: Fields) -> bool:
    """The first may be empty, as pandas leaves it above its index."""
    names = [field.strip() for field in (row if row[0] else row[1:])]
    return len(set(names)) == len(names) > 0 and all(
        _LETTER.search(name) and name.lower() not in _NO_VALUE and not _VALUE.fullmatch(name)
        for name in names
    )


def _values_under(column: int, rows: Sequence[Fields]) -> int:
    """How many numbers, dates or times a column holds, if it holds nothing else."""
    fields = [field for row in rows if (field := row[column].strip()).lower() not in _NO_VALUE]
    return len(fields) if all(map(_VALUE.fullmatch, fields)) else 0
