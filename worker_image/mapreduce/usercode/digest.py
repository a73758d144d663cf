"""A short name for any content. Fingerprints store these, so how one is made must not change."""

import msgspec
import xxhash


def digest(content: object) -> str:
    return xxhash.xxh3_64_hexdigest(msgspec.msgpack.encode(content, order="sorted"))
