"""Requests that overlap the task's work."""

import os
import random
import threading

import pytest

from mapreduce.errors import JobError
from mapreduce.storage.background_request import BackgroundRequest

MIB = 1024 * 1024
DATA = random.Random(0).randbytes(4 * MIB)


@pytest.fixture
def file(bucket, storage):
    bucket.write({"file": DATA})
    return storage.list(f"{bucket.path}/file")[0]


def test_a_split_is_fetched_once_and_little_beyond_it(storage, file):
    with storage.open(file) as source:
        source.will_read(100, 2 * MIB)
        source.seek(99)
        found = b"".join(source.read(4096) for _ in range(512))
    assert found == DATA[99 : 2 * MIB + 99]
    assert storage.remote_bytes <= 2 * MIB + 128 * 1024


def test_a_reader_may_break_its_order(storage, file):
    chance = random.Random(1)
    with storage.open(file) as source:
        source.will_read(0, 3 * MIB)
        for _ in range(8):
            start, length = source.seek(chance.randrange(len(DATA))), chance.randrange(2 * MIB)
            assert source.read(length) == DATA[start : start + length]
        source.seek(5)
        assert source.read() == DATA[5:]


def test_a_change_fails_the_request_that_meets_it(bucket, storage, file):
    with storage.open(file) as source:
        source.will_read(0, len(DATA))
        assert source.read(10) == DATA[:10]
        bucket.write({"file": b"other" + DATA})
        with pytest.raises(JobError, match="changed after the job was planned"):
            source.seek(7 * MIB // 2)
            source.read(10)


def test_a_fork_waits_for_requests():
    forking = threading.Event()
    request = BackgroundRequest(lambda: forking.wait() and 7)
    os.register_at_fork(before=forking.set)  # The latest hook runs first.
    if (child := os.fork()) == 0:
        os._exit(request._answer.done() and request.result())
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
