"""A job's inputs and its output."""

from posixpath import dirname
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic.alias_generators import to_camel

from mapreduce.spec.base import Model, PathText, PythonName, Quantity, rules
from mapreduce.spec.functions import Mapper
from mapreduce.spec.paths import INPUT_SCHEMES, without_queries
from mapreduce.spec.s3 import S3

InputFormat = Literal[
    "text", "csv", "jsonl", "json", "parquet", "arrow", "warc", "tar", "file", "fixed", "pairs"
]
OutputKind = Literal["text", "csv", "jsonl", "parquet", "arrow", "tar", "files", "raw", "pairs"]
Compression = Literal["none", "gzip", "bzip2", "xz", "zstd"]
ShortText = Annotated[str, Field(max_length=253)]

FORMATS_WITH_OPTION: dict[str, tuple[InputFormat, ...]] = {
    "encoding": ("text", "csv", "jsonl", "json"),
    "errors": ("text", "csv", "jsonl", "json"),
    "record_delimiter": ("text",),
    "delimiter": ("csv",),
    "header": ("csv",),
    "skip_rows": ("text", "csv", "jsonl"),
    "joined_archives": ("text", "csv", "jsonl"),
    "columns": ("csv", "jsonl", "json", "parquet", "arrow", "warc"),
    "record_size": ("fixed",),
    "key_size": ("fixed",),
}
NODE_OPTIONS = ("nodes", "node_selector", "copies")


def _option_rule(option: str, formats: tuple[InputFormat, ...]) -> tuple[str, str]:
    field = to_camel(option)
    return (
        f"!has(self.{field}) || !has(self.reader) && "
        f"(!has(self.format) || self.format in {list(formats)})",
        f"{field} applies only to format {', '.join(formats)}",
    )


class Input(Model):
    """Files to read, or an earlier step's output."""

    model_config = rules(
        *(_option_rule(option, formats) for option, formats in FORMATS_WITH_OPTION.items()),
        ("!(has(self.format) && has(self.reader))", "set format or reader, not both"),
        (
            "!has(self.format) || self.format != 'fixed' || has(self.recordSize)",
            "format fixed needs recordSize",
        ),
        (
            "!has(self.keySize) || has(self.recordSize) && self.keySize <= self.recordSize",
            "keySize may not exceed recordSize",
        ),
        ("!(has(self.nodes) && has(self.nodeSelector))", "set nodes or nodeSelector, not both"),
        (
            "!(has(self.nodes) || has(self.nodeSelector) || has(self.copies))"
            " || has(self.path) && (self.path.startsWith('node://') || self.path.startsWith('$('))",
            "nodes, nodeSelector and copies apply only to node:// paths",
        ),
        ("has(self.path) || has(self.list)", "set path or list"),
    )

    path: PathText = Field(default_factory=str)
    """A file, a folder with all below it, a glob with `*` and `**`, or `step://NAME`.
    `code:///KEY` is a key of `code.configMap`."""
    path_list: PathText | None = Field(None, alias="list")
    """A file that names the files to read, one a line. A line is a URL, or lies below `path`,
    which is by default the list's own folder."""
    s3: S3 | None = None
    """Credentials and an endpoint for this input alone."""
    format: InputFormat | None = None
    """How files hold records. By default each file's extension decides, and otherwise `text`."""
    reader: PythonName | None = None
    """In place of a format: a function that takes a binary file and yields pairs."""
    compression: Compression | None = None
    """By default each file's extension decides."""
    split_size: Quantity | None = None
    """About how many bytes each map task reads. By default this follows the input's size."""
    limit: int | None = Field(None, ge=1)
    """Read only this many records, from the start. One map task reads them."""
    start_at: int | None = Field(None, ge=0)
    """How many of the first `limit` records to pass over, unseen by the mapper."""
    mapper: Mapper | None = None
    """Replaces the step's mapper for this input."""
    encoding: ShortText | None = None
    """The text encoding, by its Python name. UTF-8 by default."""
    errors: Literal["strict", "replace", "ignore", "surrogateescape", "backslashreplace"] | None = (
        None
    )
    """What to do with bytes that do not decode. `strict` by default."""
    record_delimiter: str | None = Field(None, min_length=1, max_length=253)
    """What separates `text` records in place of line ends, such as two line breaks."""
    members: ShortText | None = None
    """Which files in a `.zip` to read, such as `*.csv`. By default, all that are not hidden."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """The character between CSV fields. By default, the comma, semicolon, tab or bar that fits."""
    header: bool | None = None
    """Whether each CSV file starts with its column names. True by default."""
    skip_rows: int | None = Field(None, ge=0)
    """Lines to drop at the start of each file, such as a title above the header."""
    joined_archives: Literal["files", "stream"] | None = None
    """For a file of several archives: `files` if `cat` joined them, `stream` if pbzip2 did."""
    columns: list[ShortText] | None = Field(None, min_length=1, max_length=1000)
    """The columns to read. With `header: false`, the names of all the columns."""
    record_size: int | None = Field(None, ge=1)
    """Bytes in each `fixed` record."""
    key_size: int | None = Field(None, ge=0)
    """How many leading bytes of a `fixed` record are its key. 0 by default."""
    nodes: list[ShortText] | None = Field(None, min_length=1, max_length=2000)
    """The nodes that hold a `node://` input. By default, every node that accepts the workers."""
    node_selector: dict[str, ShortText] | None = None
    """Labels of the nodes that hold a `node://` input."""
    copies: int | None = Field(None, ge=1)
    """On how many nodes each `node://` file is kept. 1 means that each node's files are its own."""

    @property
    def says_how_to_parse(self) -> bool:
        parsing = (self.format, self.reader, self.delimiter, self.header, self.columns)
        return any(option is not None for option in (*parsing, self.record_delimiter))

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if not self.path:
            if not self.path_list:
                raise ValueError("set path or list")
            self.path = dirname(without_queries(self.path_list)) or "."
        if self.format and self.reader:
            raise ValueError("set format or reader, not both")
        for option, formats in FORMATS_WITH_OPTION.items():
            if getattr(self, option) is not None and (
                self.reader or self.format not in (None, *formats)
            ):
                raise ValueError(_option_rule(option, formats)[1])
        if self.start_at and self.start_at >= (self.limit or 0):
            raise ValueError("startAt needs a limit that is greater")
        if self.format == "fixed" and self.record_size is None:
            raise ValueError("format fixed needs recordSize")
        if (self.key_size or 0) > (self.record_size or 0):
            raise ValueError("keySize may not exceed recordSize")
        if self.nodes is not None and self.node_selector is not None:
            raise ValueError("set nodes or nodeSelector, not both")
        if not self.path.startswith(("node://", "$(")) and any(
            getattr(self, option) is not None for option in NODE_OPTIONS
        ):
            raise ValueError("nodes, nodeSelector and copies apply only to node:// paths")
        return self


class Column(Model):
    name: ShortText
    """The column's name."""
    type: ShortText
    """An Arrow type name, such as `int64`, `string` or `timestamp[us]`."""


class Folder(Model):
    function: PythonName
    """A function of the key and the value that returns the name of a subfolder."""
    omit_columns: bool | None = None
    """Leave the column `year` out of Parquet parts in a subfolder such as `year=2025`."""


class Output(Model):
    """The folder that receives `part-00000`, the other parts, and then `_SUCCESS`."""

    model_config = rules(
        ("!(has(self.format) && has(self.writer))", "set format or writer, not both"),
        (
            "!has(self.schema) || !has(self.writer) && "
            "(!has(self.format) || self.format in ['csv', 'jsonl', 'parquet', 'arrow'])",
            "schema applies only to format csv, jsonl, parquet, arrow",
        ),
        ("self.ifExists != 'replaceFolders' || has(self.folder)", "replaceFolders needs folder"),
        (
            f"!self.path.matches('^({'|'.join(INPUT_SCHEMES)})://')",
            f"path may not be {'://, '.join(INPUT_SCHEMES)}://, which are for input only",
        ),
    )

    path: PathText
    """The folder."""
    s3: S3 | None = None
    """Credentials and an endpoint for the output alone."""
    format: OutputKind | None = None
    """How pairs are written. By default the path's extension decides, and otherwise `text`."""
    writer: PythonName | None = None
    """In place of a format: a function that takes a binary file and the pairs to write."""
    compression: Compression | None = None
    """By default the path's extension decides."""
    columns: list[Column] | None = Field(None, alias="schema", min_length=1, max_length=1000)
    """The columns of every part. By default, all the fields of the rows."""
    folder: Folder | None = None
    """Sorts pairs into subfolders."""
    if_exists: Literal["fail", "replace", "replaceFolders"] = "fail"
    """What to do when the folder holds files. `replaceFolders` keeps untouched subfolders."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        if self.format and self.writer:
            raise ValueError("set format or writer, not both")
        if self.columns and (
            self.writer or self.format in ("text", "tar", "files", "raw", "pairs")
        ):
            raise ValueError("schema applies only to format csv, jsonl, parquet, arrow")
        if self.if_exists == "replaceFolders" and self.folder is None:
            raise ValueError("replaceFolders needs folder")
        return self
