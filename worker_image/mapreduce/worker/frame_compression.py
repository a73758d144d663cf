"""Compresses map output on its way to a peer, where that saves more than it costs."""

import asyncio

from msgspec.structs import replace

from mapreduce.formats.compression import zstd
from mapreduce.protocol.intermediates import Frame

_LEVEL = 1
_SAMPLE_BYTES = 16 << 10
_WORTHWHILE_SHARE = 0.6
"""Text is under this. What is not sent need not be encrypted, which pays for much of the work."""


async def compressed_if_it_shrinks(frame: Frame) -> Frame:
    compress, sample = zstd().compress, frame.data[-_SAMPLE_BYTES:]
    if not sample or len(compress(sample, _LEVEL)) > _WORTHWHILE_SHARE * len(sample):
        return frame
    data = await asyncio.to_thread(compress, frame.data, _LEVEL)
    return replace(frame, data=memoryview(data), is_compressed=True)


def data_of(frame: Frame) -> memoryview:
    return memoryview(zstd().decompress(frame.data)) if frame.is_compressed else frame.data
