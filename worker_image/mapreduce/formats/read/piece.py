"""What every input format is given, and what it gives back."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BufferedReader
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias, cast

from mapreduce.errors import JobError, RecordError
from mapreduce.formats.compression import ArchiveMembers
from mapreduce.formats.read.file_format import FileFormat
from mapreduce.protocol.known_columns import KnownColumn

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_BYTES = 128 * 1024
BATCH_BYTES = 2**20

Positions: TypeAlias = "Sequence[int] | NDArray[Any]"
OnBad = Callable[[str, str, str, str | None], None]
"""Takes a bad record's file, its position, what is wrong with it, and its text if it was read."""


@dataclass(slots=True)
class RecordBlock:
    path: str
    keys: Sequence[Any]
    values: Sequence[Any]
    positions: Positions
    unit: str = "offset"

    def __len__(self) -> int:
        return len(self.values)

    def after(self, count: int) -> "RecordBlock":
        keys, values = (list(islice(each, count, None)) for each in (self.keys, self.values))
        return RecordBlock(self.path, keys, values, self.positions[count:], self.unit)

    def position(self, index: int) -> str:
        return f"{self.unit} {self.positions[index]}"


@dataclass(slots=True)
class OpenPiece:
    """The records of one file that start in `[start, end)`."""

    file: BinaryIO
    """Decompressed. It can seek only if the format is splittable, or the archive was cut."""
    path: str
    format: FileFormat
    start: int
    end: int
    context: bytes = b""
    grew: Callable[[], bool] = lambda: False
    """The file is longer than planned, so a last record that looks cut short is not yet whole."""
    share_read: float | None = None
    """Set by a format whose position in the file does not say how far it has come."""
    on_bad: OnBad | None = None
    block_bytes: int = BLOCK_BYTES
    scratch: str | None = None
    """A folder for temporary files."""
    tick: Callable[[], None] = lambda: None
    """Shows progress where there are no records to show it."""
    is_whole: bool = True
    """False for one of several pieces of a file."""
    archive_starts: set[int] = field(default_factory=set)
    """The offsets so far at which one of several archives that were joined with `cat` starts."""
    folder_fields: dict[str, str | None] = field(default_factory=dict)
    """What the `name=value` folders above the file add to each of its rows."""
    header: Sequence[str] = ()
    """The columns that a CSV file's header gave, once it is read."""
    known_columns: Sequence[KnownColumn] = ()
    """The types for the batches that are made of a step's pairs."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What a format keeps from one file of a split to the next."""

    def read_some(self, size: int) -> bytes:
        if self.format.compression == "none":
            return self.file.read(size)
        # Where `read` would lose what precedes the end of a truncated archive.
        return cast(BufferedReader, self.file).read1(size)

    @property
    def members(self) -> ArchiveMembers | None:
        if self.format.compression == "none":
            return None
        return cast("BufferedReader[ArchiveMembers]", self.file).raw

    def rewind(self) -> None:
        if self.members and not self.file.seekable():
            self.file = self.members.from_the_start()
        else:
            self.file.seek(0)

    @contextmanager
    def seekable(self) -> Iterator[BinaryIO]:
        """For formats that are read from their end."""
        if self.format.compression == "none":
            yield self.file
            return
        with tempfile.TemporaryFile(dir=self.scratch) as copy:
            shutil.copyfileobj(self.file, copy)
            yield copy

    def refuse_growth(self) -> None:
        """For formats in which the end of the last whole record cannot be found."""
        if self.grew():
            raise JobError(f"{self.path} grew after the job was planned, and is read only whole")

    def bad_record(self, position: str, problem: str, record: bytes | str | None = None) -> None:
        if self.on_bad is None:
            raise RecordError(f"{self.path}, {position}: {problem}")
        if isinstance(record, bytes):
            record = record.decode(self.format.encoding, "surrogateescape").rstrip("\r\n")
        self.on_bad(self.path, position, problem, record)

    def bad_file(self, position: str, problem: str) -> JobError:
        """For faults that leave the rest of the file in doubt, which skipping cannot mend."""
        return JobError(f"{self.path}, {position}: {problem}")


def excerpt(record: bytes | str) -> str:
    text = record[:81].decode("utf-8", "replace") if isinstance(record, bytes) else record
    return repr(text.rstrip("\r\n")[:80]) + ("..." if len(record) > 81 else "")
