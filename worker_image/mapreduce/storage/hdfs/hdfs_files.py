"""HDFS files that are open for reading or writing."""

from bisect import bisect_right
from contextlib import suppress
from typing import Any

from typing_extensions import Buffer

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.protocol.plan import HdfsBlock
from mapreduce.storage.hdfs.hdfs_client import HdfsConnection, explaining_errors
from mapreduce.storage.hdfs.web import UnavailableError, WebHdfsUpload
from mapreduce.storage.store import NewFile, OpenFile

_SEND_BYTES = 1 << 20


def missing_block(name: str, offset: int) -> JobError:
    return JobError(
        f"{name} has lost the block at offset {offset}: no live DataNode has a good replica. "
        "`hdfs fsck` lists such files"
    )


class HdfsInput(OpenFile):
    def __init__(
        self, hdfs: HdfsConnection, path: str, name: str, blocks: tuple[HdfsBlock, ...], node: str
    ) -> None:
        self._hdfs, self._path, self._name = hdfs, path, name
        self._blocks, self._node = blocks, node
        self._reader: Any = None
        self._refresh_state()

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self._state[0] - offset)
        if length <= 0:
            return b""
        near = self._read_on_this_node(offset, length)
        self.served_locally = near is not None
        data = near or self._read_anywhere(offset, length)
        self._refresh_state()
        return data

    def state(self) -> tuple[int, str]:
        """As of the last read."""
        return self._state

    def close(self) -> None:
        self._reader = None

    def _refresh_state(self) -> None:
        with explaining_errors("read", self._name):
            status = self._hdfs.client.get_file_info(self._path)
        self._state = status.length, str(status.modification_time)

    def _read_on_this_node(self, offset: int, length: int) -> bytes | None:
        """The NameNode would not choose this node's DataNode, since a pod has its own address."""
        index = bisect_right(self._blocks, offset, key=lambda block: block.offset) - 1
        if index < 0 or self._node not in (block := self._blocks[index]).nodes:
            return None
        if offset + length > block.offset + block.length:
            return None
        ours = block.datanodes[block.nodes.index(self._node)]
        with suppress(UnavailableError):
            return self._hdfs.web.read(self._path, offset, length, set(block.datanodes) - {ours})
        return None

    def _read_anywhere(self, offset: int, length: int) -> bytes:
        with explaining_errors("read", self._name):
            reader, self._reader = self._reader or self._hdfs.client.read(self._path), None
            if reader.size < offset + length:
                # The client cannot see a last block that someone is appending to.
                return self._read_unfinished(offset, length)
            try:
                data: bytes = reader.read_range(offset, length)
            except RuntimeError as error:
                if "All DataNodes failed" not in str(error):
                    raise
                self._refresh_state()  # The file may be gone altogether.
                if "All DataNodes failed: []" in str(error):
                    raise missing_block(self._name, offset) from None
                raise InfrastructureError(
                    f"{self._name}: no DataNode that has the block at offset {offset} can give it"
                ) from None
        self._reader = reader
        return data

    def _read_unfinished(self, offset: int, length: int) -> bytes:
        try:
            return self._hdfs.web.read(self._path, offset, length, ())
        except UnavailableError as error:
            raise InfrastructureError(f"{self._name} is being written, and {error}") from None


class HdfsOutput(NewFile):
    """Written through a DataNode where one can be reached over HTTP.

    The native client fails whenever the NameNode offers it a dead DataNode, which it may for ten
    minutes. A DataNode's own client asks for another.
    """

    def __init__(self, hdfs: HdfsConnection, path: str, name: str) -> None:
        from hdfs_native import WriteOptions

        self._hdfs, self._path, self._name = hdfs, path, name
        self._block_size = hdfs.site.number("dfs.blocksize")
        self._replication = hdfs.site.number("dfs.replication")
        self._unsent = bytearray()
        options = WriteOptions(self._block_size, self._replication, create_parent=False)
        with explaining_errors("write", name):
            self._writer: Any = hdfs.client.create(path, options)
        self._started = False

    def write(self, data: Buffer, /) -> int:
        view = memoryview(data)
        self._unsent += view
        self.size += view.nbytes
        if len(self._unsent) >= _SEND_BYTES:
            self._send()
        return view.nbytes

    def finish(self) -> None:
        self._send()
        with explaining_errors("write", self._name):
            self._writer.close()

    def discard(self) -> None:
        if isinstance(self._writer, WebHdfsUpload):
            self._writer.abort()
        with explaining_errors("remove", self._name):
            self._hdfs.client.delete(self._path)

    def _send(self) -> None:
        if not self._unsent:
            return
        with explaining_errors("write", self._name):
            if not self._started:
                self._started = True
                self._prefer_upload()
            self._writer.write(bytes(self._unsent))
        self._unsent.clear()

    def _prefer_upload(self) -> None:
        with suppress(UnavailableError):
            self._writer = self._hdfs.web.upload(
                self._path, blocksize=self._block_size, replication=self._replication
            )
