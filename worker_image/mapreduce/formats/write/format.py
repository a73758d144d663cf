"""What every output format does.

Writing takes two steps. `encode` turns a block into a chunk at once, so that a pair that does not
fit fails early. Chunks then go to a file, at once too if the format `streams`.
"""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from mapreduce.formats.compression import compressing
from mapreduce.formats.write.pairs_as_rows import batch_pairs
from mapreduce.protocol.known_columns import KnownColumn

Writer = Callable[[BinaryIO, Iterator[tuple[Any, Any]]], object]
AddChunk = Callable[[Any], object]


class OutputFormat:
    streams = True
    """Whether a file can be started before its last chunk is known."""
    unifies = False
    """Whether the columns come from the rows, so that parts must be made to agree."""
    is_columnar = False
    """Whether `encode` has a cost for each call that only a large block makes small."""

    def __init__(self, extension: str = "", compression: str = "none") -> None:
        self.extension = extension
        self.compression = compression

    def encode(self, keys: Sequence[Any], values: Sequence[Any]) -> Any:
        return keys, values

    def encode_batch(self, batch: Any) -> Any:
        return self.encode(*batch_pairs(batch))

    def know(self, columns: Sequence[KnownColumn]) -> None:
        """Take the types that columns should have, where the values of pairs fit them."""

    def encode_lines(self, data: bytes) -> Any:
        """What a command printed."""
        return self.encode(*self.line_pairs(data))

    def line_pairs(self, data: bytes) -> tuple[Sequence[Any], Sequence[Any]]:
        lines = data.decode("utf-8", "surrogateescape").removesuffix("\n").split("\n")
        cut = [line.partition("\t") for line in lines]
        return [key for key, _, _ in cut], [value if tab else None for _, tab, value in cut]

    @contextmanager
    def open(self, file: BinaryIO, schema: bytes = b"") -> Iterator[AddChunk]:
        """Start a file, here for chunks that are its bytes. `schema` comes from `unify`."""
        with compressing(file, self.compression) as packed:
            yield packed.write

    def write(self, file: BinaryIO, chunks: Iterable[Any], schema: bytes = b"") -> None:
        with self.open(file, schema) as add_chunk:
            for chunk in chunks:
                add_chunk(chunk)

    def in_folder(self, folder: str, warn: Callable[[str], object]) -> "OutputFormat":
        """The format for a part in this subfolder of the output."""
        return self

    def schema_of(self, chunk: Any) -> bytes:
        return b""

    def unify(self, schemas: Iterable[bytes]) -> bytes:
        return b""

    def same_columns(self, schema: bytes, unified: bytes) -> bool:
        """Whether a part that was written with `schema` can stand as it is."""
        return schema == unified

    def read_back(self, file: io.BufferedReader) -> Iterator[Any]:
        """The chunks of a part, for a format that unifies."""
        return iter(())


class UndecodedLinesFormat(OutputFormat):
    """A format that takes a command's keys and values undecoded."""

    def line_pairs(self, data: bytes) -> tuple[Sequence[Any], Sequence[Any]]:
        cut = [line.partition(b"\t") for line in data.removesuffix(b"\n").split(b"\n")]
        return [key for key, _, _ in cut], [value if tab else None for _, tab, value in cut]
