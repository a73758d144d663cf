"""Names in a JSON Lines input's `columns` that may be misspelt.

A field may first appear late, or not at all in one day's files, so this cannot fail the job.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, cast

from mapreduce.errors import JobError
from mapreduce.formats.read.file_format import FileFormats
from mapreduce.formats.read.folder_fields import folder_fields
from mapreduce.formats.read.input_formats import open_piece, read_blocks
from mapreduce.protocol.plan import InputFile, Piece
from mapreduce.spec import Input
from mapreduce.storage import Storage

_FILES = 16


def misspelt_columns(
    storage: Storage, field: str, path: str, source: Input, files: list[InputFile]
) -> Iterator[str]:
    """A warning, if the first lines of a few files spread over the input all lack a name."""
    if not source.columns:
        return
    formats = FileFormats(source.model_copy(update={"columns": None}))
    files = [file for file in files if formats.of(file.path).name in ("jsonl", "json")]
    seen: dict[str, None] = {}
    for file in files[:: len(files) // _FILES + 1]:
        # The task that reads the file says what is wrong with it.
        with suppress(JobError), storage.open(file) as stored:
            format, whole = formats.of(file.path), Piece(0, 0, file.size)
            piece = open_piece(cast(BinaryIO, stored), file.name, format, whole)
            piece.on_bad, piece.folder_fields = lambda *_: None, folder_fields(path, file.path)
            if block := next(read_blocks(piece), None):
                seen |= {name: None for row in block.values if type(row) is dict for name in row}
        if seen.keys() >= set(source.columns):
            return
    if seen:
        yield (
            f"{field}.columns names {[name for name in source.columns if name not in seen]}, but "
            f"the first lines have only {list(seen)!s:.300}: a field that a line lacks is None"
        )
