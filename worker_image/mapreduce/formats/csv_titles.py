"""The signs that a CSV file's first row is a title, though the rows below have as many fields.

A clean file may show any one of them: `Product,Size` above `Shirt,XL` and `Shoe,42` is a table. So
a file is refused only if the words themselves say that a later row is the header, and that the
first is not. Weaker signs bring a warning.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

Fields = Sequence[str]

_LONGEST_TITLE = 5
_IDENTIFIER = re.compile(r"[a-z_][\w.-]*|")
_VALUE = re.compile(r"[-+($€£]*\.?\d[\d.,:/ TZ+-]*(?:[eE][-+]?\d+)?[%)€]?")
_YEAR = re.compile(r"(?<!\w)(?:19|20)\d\d(?!\w)")
_LETTER = re.compile(r"[^\W\d_]")
_NO_VALUE = frozenset(
    {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "\\n", "none", "nil", "unknown", "missing"}
    | {"tbd", "inf", "-inf", "total", "all", "string"}
)
_MEASURES = "id|price|cost|amount|qty|quantity|score|age|revenue|date"
_LABELS = "name|value|type|code|time|day|city|country|description"
_USUAL_MEASURE = re.compile(rf"(?i)(?:.*[ _])?(?:{_MEASURES})s?")
_HEADER_NAME = re.compile(rf"(?i)[# ]*(?:\w+[ _])?(?:{_MEASURES}|{_LABELS}|field|column)")
_USUAL_NAMES = frozenset(
    f"{_MEASURES}|{_LABELS}|item|product|stock|count|balance|customer|user|email|status|category"
    "|region|year|month".split("|")
)


class Suspect(NamedTuple):
    row: int
    is_sure: bool


def header_below(first: Fields, rows: Sequence[Fields]) -> Suspect | None:
    """Which of the next rows seems to be the real header."""
    doubt = None
    for index, row in enumerate(rows[:_LONGEST_TITLE]):
        if row == first or not _are_names(row):
            continue
        usual = sum(name.strip().lower() in _USUAL_NAMES for name in row)
        is_next, is_title = not index, _reads_as_title(first, row)
        if not (is_next or is_title or usual > 1):
            continue
        below = rows[index + 1 :]
        typed = [name for column, name in enumerate(row) if name and _holds_values(column, below)]
        is_named = is_title or usual > 1 or any(map(_USUAL_MEASURE.fullmatch, typed))
        # One usual word may well be data, unless it stands under a phrase.
        is_all_usual = is_next and usual == len(row) and (usual > 1 or " " in first[0])
        if ((typed and is_named) or is_all_usual) and not _reads_as_header(first):
            return Suspect(index, is_sure=True)
        if typed or usual > 1 or (is_next and (is_title or _hints_at_title(first))):
            doubt = doubt or Suspect(index, is_sure=False)
    return doubt or _names_with_years(first, rows)


def _names_with_years(first: Fields, rows: Sequence[Fields]) -> Suspect | None:
    """`Region,2024` could be data, so only the row above it gives a sign."""
    is_titled = rows and _reads_as_title(first, rows[0]) and not _reads_as_header(first)
    return Suspect(0, is_sure=False) if is_titled and _LETTER.search(rows[0][0]) else None


def _reads_as_header(first: Fields) -> bool:
    """As `item,stock` or `Name,Born` does, and `Report date,May 2025` does not."""
    if all(map(_IDENTIFIER.fullmatch, first)) and all(first[1:]):
        return True
    return any(map(_HEADER_NAME.fullmatch, first)) and not _hints_at_title(first)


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


def _holds_values(column: int, rows: Sequence[Fields]) -> bool:
    """Whether a column holds numbers, dates or times, and nothing else."""
    fields = [field for row in rows if (field := row[column].strip()).lower() not in _NO_VALUE]
    return bool(fields) and all(map(_VALUE.fullmatch, fields))
