"""Has a slot reuse the memory that it frees, without holding much of it."""

import os

_KEPT_BYTES = 2 << 20


def reuse_freed_memory() -> None:
    # Arrow's own allocator would keep a second store of free memory beside Python's.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc keeps free twice the largest block that it has seen freed. Without this one, it would
    # give each block of input back to the kernel, and fault in fresh pages for the next.
    bytes(_KEPT_BYTES)
