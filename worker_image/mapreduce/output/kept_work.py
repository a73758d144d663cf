"""The file that holds kept work. One that is damaged, or of another version, is simply not there.

It is `MRKW`, a version byte, the XXH3-64 of the body, and the body in MessagePack.
"""

from typing import TypeVar

import msgspec
import xxhash

from mapreduce.storage.store import Store

_START = b"MRKW\x01"
_HEADER_BYTES = len(_START) + 8

Body = TypeVar("Body")


def write_kept(store: Store, path: str, body: object) -> None:
    data = msgspec.msgpack.encode(body)
    store.put(path, _START + xxhash.xxh3_64_digest(data) + data)


def read_kept(store: Store, path: str, kind: type[Body]) -> Body | None:
    content = memoryview(store.get(path) or b"")
    data = content[_HEADER_BYTES:]
    if content[:_HEADER_BYTES] != _START + xxhash.xxh3_64_digest(data):
        return None
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError:
        return None
