"""Whether `native/` was compiled. Without it, formats give the same results more slowly."""

import os
from importlib.util import find_spec

__all__ = ["COMPILED", "count_byte"]

COMPILED = not os.getenv("MAPREDUCE_PURE_PYTHON") and bool(find_spec("mapreduce.formats._native"))

if COMPILED:
    from mapreduce.formats._native import count_byte
else:

    def count_byte(data: bytes, byte: bytes, /) -> int:
        return data.count(byte)
