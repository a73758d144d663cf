"""Files on a disk that are open for reading or writing."""

import os
from contextlib import suppress
from functools import partial

from typing_extensions import Buffer

from mapreduce.storage.background_request import BackgroundRequest
from mapreduce.storage.store import NewFile, OpenFile

_WRITE_BEHIND_BYTES, _SYNC_BEHIND_BYTES = 4 << 20, 32 << 20


class DiskInput(OpenFile):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read(self, offset: int, length: int) -> bytes:
        data = os.pread(self._descriptor, length, offset)
        while len(data) < length and (
            more := os.pread(self._descriptor, length - len(data), offset + len(data))
        ):
            data += more
        return data

    def read_into(self, offset: int, target: memoryview) -> int:
        done = 0
        while target[done:] and (
            more := os.preadv(self._descriptor, [target[done:]], offset + done)
        ):
            done += more
        return done

    def state(self) -> tuple[int, str]:
        status = os.fstat(self._descriptor)
        return status.st_size, str(status.st_mtime_ns)

    def close(self) -> None:
        os.close(self._descriptor)


def _sync_and_close(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class DiskOutput(NewFile):
    def __init__(self, path: str) -> None:
        self._path = path
        self._file = open(path, "xb")  # noqa: SIM115
        self._advised_bytes = self._synced_bytes = 0
        self._sync: BackgroundRequest[None] | None = None

    def write(self, data: Buffer, /) -> int:
        try:
            written = self._file.write(data)
            # Ever less often, since some mounts send the whole file each time.
            if self.size - self._synced_bytes >= max(_SYNC_BEHIND_BYTES, self._synced_bytes // 2):
                self._sync_behind()
        except OSError as error:
            error.filename = self._path
            raise
        self.size += written
        if self.size - self._advised_bytes >= _WRITE_BEHIND_BYTES:
            self._write_behind()
        return written

    def _write_behind(self) -> None:
        """On this advice Linux starts to write, so the last `fsync` has little to wait for."""
        start, self._advised_bytes = self._advised_bytes, self.size
        if hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                length = self.size - start
                os.posix_fadvise(self._file.fileno(), start, length, os.POSIX_FADV_DONTNEED)

    def _sync_behind(self) -> None:
        """A virtual disk has a cache of its own, which only a sync empties."""
        if self._sync is None or self._sync.is_done:
            self._wait_for_sync()
            self._synced_bytes = self.size
            self._sync = BackgroundRequest(partial(_sync_and_close, os.dup(self._file.fileno())))

    def _wait_for_sync(self) -> None:
        """Linux reports a failed write to only one sync, so none may go unheard."""
        if self._sync:
            self._sync.result()

    def finish(self) -> None:
        try:
            with self._file:
                self._file.flush()
                self._wait_for_sync()
                if self.size:
                    os.fsync(self._file.fileno())
        except OSError as error:
            error.filename = self._path
            raise

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self._path)
