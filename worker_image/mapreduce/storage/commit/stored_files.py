"""What is stored in `_temporary`. These change only by addition."""

from typing import TypeVar

import msgspec
from msgspec import Struct

from mapreduce.errors import JobError
from mapreduce.protocol.known_columns import KnownColumn
from mapreduce.protocol.plan import Fingerprint

RECORD_VERSION = 1

Document = TypeVar("Document", bound=Struct)


class PendingFile(Struct, frozen=True, omit_defaults=True):
    token: str
    """Its random name in the stage's folder."""
    size: int
    name: str = ""
    """Its path in the output once it is committed. Empty for a file that is never published."""
    upload: str = ""
    """The multipart upload that holds it, which cannot be read before it is completed."""
    etags: list[str] = []
    digest: str = ""
    """Of its content, in a job with a cache."""


class Part(Struct, frozen=True, omit_defaults=True):
    file: PendingFile
    schema: bytes = b""
    """Set when the part's columns are not declared, and so must be unified with the others'."""
    readable: PendingFile | None = None
    """The same bytes under another token, as the first release kept them on S3."""


class Receipt(Struct, frozen=True, omit_defaults=True):
    parts: list[Part] = []
    pairs: PendingFile | None = None
    skipped: PendingFile | None = None
    side_output: list[PendingFile] = []
    yielded_columns: list[KnownColumn] = []
    cache_key: str = ""
    """Of the cache's entry for these files."""


class Receipts(Struct, frozen=True):
    """Those of a stage that came whole from the cache."""

    each: list[Receipt]


class SealedStage(Struct, frozen=True):
    pairs: list[PendingFile]
    skipped: PendingFile | None
    known_columns: list[KnownColumn] = []
    fingerprint: Fingerprint | None = None
    """What made these pairs. The first release stored none."""


class Commit(Struct, frozen=True):
    gate: str
    """A random name, with which committers and clean-up shut each other out."""
    new: list[PendingFile]
    success: PendingFile
    """The content of `_SUCCESS`."""
    old: dict[str, str]
    """The version of each file to retire, `_SUCCESS` first."""


class CommitRight(Struct, frozen=True):
    retry: int


def encode(record: Struct) -> bytes:
    return bytes([RECORD_VERSION]) + msgspec.msgpack.encode(record)


def decode(data: bytes, kind: type[Document], name: str) -> Document:
    if data and data[0] != RECORD_VERSION:
        raise JobError(f"{name} has version {data[0]}, and this release reads {RECORD_VERSION}")
    try:
        return msgspec.msgpack.decode(data[1:], type=kind)
    except msgspec.DecodeError as error:
        raise JobError(f"{name} is damaged: {error}") from None
