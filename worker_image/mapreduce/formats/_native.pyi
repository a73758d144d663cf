def split_lines(data: bytes, offset: int, /) -> tuple[list[int], list[str]]:
    """Each line's offset, counted from `offset`, and its text. Raises UnicodeDecodeError."""

def pack_lines(data: bytes, offset: int, /) -> tuple[bytearray, bytearray, bytes]:
    """Each line's offset as an int64, and the two buffers of an Arrow string array."""

def count_byte(data: bytes, byte: bytes, /) -> int:
    """`data.count(byte)`, several times as fast."""
