"""How a task reaches input that only another node holds."""

from typing import Protocol

from mapreduce.protocol.plan import InputFile


class RemoteFiles(Protocol):
    """Both methods raise `JobError` for what the other worker found wrong with the input, and
    `InfrastructureError` when no worker that has it answers."""

    def list(self, node: str, path: str) -> list[InputFile]:
        """What `Storage.list` gives on `node` for a path of the manifest."""

    def read(self, file: InputFile, offset: int, length: int) -> bytes:
        """What `Storage.read_here` gives on one of `file.nodes`."""
