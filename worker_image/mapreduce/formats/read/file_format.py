"""How one input file holds its records: the manifest's options, completed from its extension."""

import codecs
from dataclasses import dataclass
from functools import cache, cached_property

from pydantic.alias_generators import to_camel

from mapreduce.errors import JobError
from mapreduce.formats.compression import compression_of
from mapreduce.spec import Input
from mapreduce.spec.data import FORMATS_WITH_OPTION

MAX_RECORD_BYTES = 64 * 2**20
MAX_FILE_RECORD_BYTES = 256 * 2**20

FORMAT_OF_EXTENSION = {
    "csv": "csv",
    "tsv": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "json",
    "parquet": "parquet",
    "arrow": "arrow",
    "feather": "arrow",
    "warc": "warc",
    "wet": "warc",
    "wat": "warc",
    "tar": "tar",
    "pairs": "pairs",
}
TYPED_FORMATS = ("parquet", "arrow", "warc")
"""Their columns have Arrow types."""
TEXT_TO_COMMANDS = ("text", "csv", "jsonl", "json", "warc")
"""A command gets such files as plain lines, unless the manifest says how to parse them."""


@dataclass(frozen=True)
class FileFormat:
    options: Input
    name: str
    """An input format, `reader`, or `zip`, whose files each have a format."""
    compression: str
    delimiter: str
    encoding: str
    """Of the bytes that the format sees: UTF-8 when the file is transcoded."""
    errors: str
    transcoded_from: str
    """The file's own encoding, if its line ends and quotes cannot be found as ASCII bytes."""
    spaced: bool = False
    """Whether the spaces after a delimiter belong to it, as in `id, name`."""

    @cached_property
    def splittable(self) -> bool:
        whole = self.name in ("file", "reader") or self.transcoded_from
        return self.compression == "none" and not whole


class FileFormats:
    """The format of each of an input's files."""

    def __init__(self, source: Input, *, in_zip: bool = False) -> None:
        self._source = source
        self._takes_archives = source.reader or (source.format == "file" and not source.members)
        """Whether a `.zip` or a `.tgz` is given as it is."""
        self._opens_zips = not (in_zip or self._takes_archives or source.compression)
        self._in_zip = in_zip
        self._known: dict[tuple[str, str], FileFormat] = {}

    def of(self, path: str) -> FileFormat:
        if self._takes_archives and path.lower().endswith(".tgz"):
            compression, stem = "none", ""
        else:
            compression, stem = compression_of(path)
        _, dot, extension = stem.rpartition(".")
        extension = extension.lower()
        if dot and extension == "zip" and self._opens_zips:
            return FileFormat(self._source, "zip", compression, ",", "utf-8", "strict", "")
        if self._source.members and not self._in_zip:
            raise JobError(f"members applies only to a .zip, and {path} is not read as one")
        key = (extension if dot and extension in FORMAT_OF_EXTENSION else "", compression)
        if key not in self._known:
            self._known[key] = _choose(self._source, path, *key)
        return self._known[key]


def _choose(source: Input, path: str, extension: str, compression: str) -> FileFormat:
    name = source.format or FORMAT_OF_EXTENSION.get(extension, "text")
    is_for_command = source.mapper and source.mapper.command and not source.says_how_to_parse
    if is_for_command and name in TEXT_TO_COMMANDS:
        name = "text"
    if name == "json" and (source.skip_rows is not None or source.joined_archives):
        name = "jsonl"
    for option, formats in FORMATS_WITH_OPTION.items():
        if getattr(source, option) is not None and name not in formats:
            raise JobError(
                f"{to_camel(option)} applies only to format {', '.join(formats)}, but by its "
                f"extension {path} is {name}: set format, or narrow the path"
            )
    encoding = _codec_name(source.encoding or "utf-8")
    errors = source.errors or "strict"
    transcoded = not _keeps_ascii(encoding)
    format = FileFormat(
        options=source,
        name="reader" if source.reader else name,
        compression=source.compression or compression,
        delimiter=source.delimiter or ("\t" if extension == "tsv" else ","),
        encoding="utf-8" if transcoded else encoding,
        errors="surrogatepass" if transcoded else errors,
        transcoded_from=encoding if transcoded else "",
    )
    if format.delimiter in '"\r\n' or not format.delimiter.encode(format.encoding, "ignore"):
        raise JobError(f"delimiter {format.delimiter!r} cannot separate fields in {encoding}")
    if between := source.record_delimiter:
        if source.skip_rows is not None:
            raise JobError("skipRows counts lines, so it cannot go with recordDelimiter")
        if between.encode(format.encoding, "ignore").decode(format.encoding) != between:
            raise JobError(f"recordDelimiter {between!r} cannot separate records in {encoding}")
    if (source.record_size or 0) > MAX_RECORD_BYTES:
        raise JobError(f"recordSize is over {MAX_RECORD_BYTES >> 20} MiB, the limit for one record")
    if source.columns and len(set(source.columns)) < len(source.columns):
        raise JobError(f"columns names a column twice: {source.columns}")
    return format


def _codec_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise JobError(
            f"encoding {encoding!r} is not a text encoding; use a name such as cp1252 or utf-16"
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


@cache
def _keeps_ascii(encoding: str) -> bool:
    """Whether a byte below 128 always stands for that ASCII character."""
    if encoding == "utf-8":
        return True
    decoder = codecs.getincrementaldecoder(encoding)
    try:
        characters = [decoder("replace").decode(bytes([byte])) for byte in range(256)]
    except UnicodeError:
        return False
    return all(
        character == chr(byte) if byte < 128 else len(character) == 1 and not character.isascii()
        for byte, character in enumerate(characters)
    )
