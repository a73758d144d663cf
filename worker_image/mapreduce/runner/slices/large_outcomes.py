"""What a call yielded, if no message could hold it, lies in the output's store as one stream.

It goes there and back a chunk at a time, so its size is bounded only by the store and the disk.
"""

import secrets

from typing_extensions import Buffer

from mapreduce.output.kept_slices import KeptSlices, slice_folder
from mapreduce.raw_files import Readable, Writable
from mapreduce.task_context import TaskContext

CHUNK_BYTES = 8 << 20


class StoredStream(Readable, Writable):
    """With a `name` it reads, and seems to end where a chunk is lost. With none, it writes."""

    def __init__(self, context: TaskContext, name: str = "") -> None:
        self.name = name or secrets.token_hex(8)
        self._chunks = KeptSlices(slice_folder(context, self.name))
        self._tick = context.progress.tick
        self._offset, self._unread = 0, memoryview(b"")

    def write(self, data: Buffer, /) -> int:
        chunk = bytes(memoryview(data)[:CHUNK_BYTES])
        self._chunks.write({self._offset: chunk}, under=self._offset)
        self._offset += len(chunk)
        self._tick()
        return len(chunk)

    def readinto(self, buffer: Buffer, /) -> int:
        if not self._unread:
            self._unread = memoryview(self._chunks.read_up_to(self._offset).get(self._offset, b""))
            self._offset += len(self._unread)
            self._tick()
        size = min(len(view := memoryview(buffer)), len(self._unread))
        view[:size], self._unread = self._unread[:size], self._unread[size:]
        return size
