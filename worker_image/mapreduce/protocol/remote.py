"""How a task reaches files that only another node holds."""

from typing import Annotated, Protocol

from msgspec import Meta, Struct

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import InputFile


class ListRequest(Struct, frozen=True, tag=True):
    node: str
    path: str


class ReadRequest(Struct, frozen=True, tag=True):
    file: InputFile
    offset: int
    length: int


class KeptRequest(Struct, frozen=True, tag=True):
    """For a task's kept slices, when only `node` mounts the output. It lists them, reads the one
    with `name`, or writes `outcomes` to it."""

    node: str
    key: Annotated[str, Meta(pattern=r"^[0-9a-f]+\Z")]
    name: Annotated[str, Meta(pattern=r"^[0-9a-f-]*\Z")] = ""
    outcomes: dict[int, bytes] = {}


class Reply(Struct, frozen=True, tag=True):
    files: list[InputFile] = []
    data: bytes = b""
    error: str = ""
    fatal: bool = False

    def checked(self) -> "Reply":
        if self.error:
            raise (JobError if self.fatal else InfrastructureError)(self.error)
        return self


class RemoteFiles(Protocol):
    """Both methods raise `JobError` for what the other worker found wrong with the input, and
    `InfrastructureError` when no worker that has it answers."""

    def list(self, node: str, path: str) -> list[InputFile]:
        """What `Storage.list` gives on `node` for a path of the manifest."""

    def read(self, file: InputFile, offset: int, length: int) -> bytes:
        """What `Storage.read_for_peer` gives on one of `file.nodes`."""
