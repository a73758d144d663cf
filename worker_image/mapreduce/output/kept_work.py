"""The file that holds kept work. One that is damaged, or of another version, is simply not there.

It is `MRKW`, a version byte, the XXH3-64 of the body, and the body in MessagePack.
"""

from typing import TypeVar

import msgspec
import xxhash

_START = b"MRKW\x01"
_HEADER_BYTES = len(_START) + 8

Body = TypeVar("Body")


def pack_kept(body: object) -> bytes:
    data = msgspec.msgpack.encode(body)
    return _START + xxhash.xxh3_64_digest(data) + data


def unpack_kept(packed: bytes | bytearray, kind: type[Body]) -> Body | None:
    content = memoryview(packed)
    data = content[_HEADER_BYTES:]
    if content[:_HEADER_BYTES] != _START + xxhash.xxh3_64_digest(data):
        return None
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError:
        return None
