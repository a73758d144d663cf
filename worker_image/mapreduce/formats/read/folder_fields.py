"""Fields that a row gets from the folders above its file, as `day=2025-03-01` gives `day`."""

from collections.abc import Collection, Sequence
from typing import Any
from urllib.parse import unquote

from mapreduce.formats.read.piece import OpenPiece

NULL_NAME = "__HIVE_DEFAULT_PARTITION__"


def folder_fields(pattern: str, path: str) -> dict[str, str | None]:
    """From the folders of `path` that the input's `pattern` does not spell out from its start."""
    start, wildcard, _ = pattern.partition("*")
    spelt = _names(start.rpartition("/")[0] if wildcard else start)
    terms = (folder.partition("=") for folder in _names(path)[len(spelt) : -1])
    return {
        unquote(name): None if text == NULL_NAME else unquote(text)
        for name, equals, text in terms
        if name and equals
    }


def _names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def to_read(piece: OpenPiece, present: Collection[str]) -> list[str] | None:
    """`columns`, less those that only a folder has. At least one, by which to count the rows."""
    if not (wanted := piece.format.options.columns):
        return None
    stored = [name for name in wanted if name in present or name not in piece.folder_fields]
    return stored or [*present][:1]


def rows_with_fields(piece: OpenPiece, rows: Sequence[Any]) -> Sequence[Any]:
    """A field of the row's own wins, and a value that is no dict stays as it is."""
    for name, value in piece.folder_fields.items():
        for row in rows:
            if type(row) is dict:
                row.setdefault(name, value)
    if piece.folder_fields and (wanted := _picked(piece)):
        return [{name: row.get(name) for name in wanted} for row in rows]
    return rows


def batch_with_fields(piece: OpenPiece, batch: Any) -> Any:
    if not piece.folder_fields:
        return batch
    import pyarrow as pa

    from mapreduce.arrow.buffers import text_scalar

    for name, value in piece.folder_fields.items():
        if name not in batch.schema.names:
            column = pa.repeat(text_scalar(value), batch.num_rows)
            batch = batch.append_column(name, column)
    return batch.select(wanted) if (wanted := _picked(piece)) else batch


def _picked(piece: OpenPiece) -> list[str] | None:
    """With `header: false`, `columns` names the file's own columns, and picks none."""
    options = piece.format.options
    return None if options.header is False else options.columns
