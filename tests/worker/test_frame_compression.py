"""Map output is compressed between workers only if it shrinks."""

import asyncio
import random

import msgspec
import pytest

from mapreduce.protocol.intermediates import Frame
from mapreduce.worker.frame_compression import compressed_if_it_shrinks, data_of


@pytest.mark.parametrize(
    ("data", "shrinks"),
    [(b"some text " * 100_000, True), (random.Random(0).randbytes(99_999), False), (b"", False)],
    ids=["text", "random", "empty"],
)
def test_a_frame_arrives_whole(data, shrinks):
    sent = asyncio.run(compressed_if_it_shrinks(Frame(memoryview(data), [], 7)))
    frame = msgspec.msgpack.decode(message := msgspec.msgpack.encode(sent), type=Frame)
    assert (data_of(frame), frame.cursor, frame.is_compressed) == (data, 7, shrinks)
    assert (len(message) < len(data)) == shrinks
