"""A large file is synced while it is written, and a sync that fails is never overlooked."""

import errno
import itertools
import os

import pytest

from mapreduce.storage import disk_files


@pytest.mark.parametrize("writes", [2, 50])
@pytest.mark.parametrize("fails", [False, True])
def test_a_failure_that_only_an_early_sync_hears_fails_the_file(
    tmp_path, monkeypatch, writes, fails
):
    syncs = itertools.count()

    def fsync(_):
        if next(syncs) == 0 and fails:
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    def write():
        for _ in range(writes):
            file.write(b"x" * 10)
        file.finish()

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(disk_files, "_SYNC_BEHIND_BYTES", 10)
    file = disk_files.DiskOutput(str(path := tmp_path / "part"))
    if fails:
        with pytest.raises(OSError, match=r"Input/output error: .*part"):
            write()
        file.discard()
        assert not path.exists()
    else:
        write()
        assert path.read_bytes() == b"x" * 10 * writes and 2 <= next(syncs) <= 11
