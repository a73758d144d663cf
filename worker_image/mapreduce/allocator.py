"""Has a slot reuse the memory that it frees, without holding much of it."""

import os
from functools import cache

FOR_RECORDS, FOR_BATCHES = 2 << 20, 16 << 20


@cache
def reuse_freed_memory(size: int) -> None:
    # glibc keeps free twice the largest block that it has seen freed. Without this one, it would
    # give each block of input back to the kernel, and fault in fresh pages for the next.
    bytes(size)


def use_one_allocator() -> None:
    """Arrow's own would keep a second store of free memory beside Python's."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
