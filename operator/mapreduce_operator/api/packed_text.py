"""Versioned structures as one string each, which the API server handles better than many keys."""

import base64
import zlib
from typing import TypeVar

import msgspec

Structure = TypeVar("Structure", bound=msgspec.Struct)


class UnknownVersionError(ValueError):
    pass


def pack_text(value: msgspec.Struct, version: int) -> str:
    compressed = zlib.compress(msgspec.msgpack.encode(value), 3)
    return f"{version}:{base64.b64encode(compressed).decode()}"


def unpack_text(text: str, kind: type[Structure], version: int) -> Structure:
    found, _, data = text.partition(":")
    if found != str(version):
        raise UnknownVersionError(
            f"the stored {kind.__name__.lower()} has version {found[:8]}, "
            f"and this release reads version {version}"
        )
    return msgspec.msgpack.decode(zlib.decompress(base64.b64decode(data)), type=kind)
