"""Merging sections by sort key, with ties going to the earlier section."""

import heapq
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

from mapreduce.raw_files import Readable
from mapreduce.shuffle.portable.fragments import WRITE_BYTES, fragment_head, read_values
from mapreduce.shuffle.portable.heaviest import HeavyGroup, add_if_heavy
from mapreduce.shuffle.portable.stream import Values
from mapreduce.shuffle.sort_keys import decode_plain
from mapreduce.shuffle.value_codec import Read, decode_value, read_varint


class _FileRange(Readable):
    def __init__(self, descriptor: int, start: int, end: int) -> None:
        self._descriptor, self._offset, self._end = descriptor, start, end

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: self._end - self._offset]
        count = os.preadv(self._descriptor, [wanted], self._offset) if wanted else 0
        if wanted and not count:
            raise OSError("an intermediate file ends early")
        self._offset += count
        return count


class _Cursor:
    """One section, at a fragment whose values are not yet in memory."""

    def __init__(self, descriptor: int, offset: int, length: int, read_bytes: int) -> None:
        self._descriptor, self._end = descriptor, offset + length
        self._read_bytes = min(read_bytes, length) or 1
        self._window, self._window_start = b"", offset
        self.offset = offset
        """Where the next fragment starts."""

    def advance(self) -> bool:
        if self.offset == self._end:
            return False
        self.fragment_start = self.offset
        lengths = self._read(4)
        if max(lengths) < 128:
            key_length, tail_length, stored_length, self.values_length = lengths
        else:
            self.offset -= 4
            key_length, tail_length, stored_length, self.values_length = (
                read_varint(self._read) for _ in range(4)
            )
        self.sort_key = self._read(key_length)
        self.group = self.sort_key[: key_length - tail_length]
        self.stored_key = self._read(stored_length) if stored_length else b""
        self.offset += self.values_length
        return True

    def open_values(self) -> Read:
        start = self.offset - self.values_length
        if self.values_length <= self._read_bytes:
            self.offset = start
            return io.BytesIO(self._read(self.values_length)).read
        return io.BufferedReader(_FileRange(self._descriptor, start, self.offset)).read

    def _read(self, size: int) -> bytes:
        start = self.offset - self._window_start
        if start < 0 or start + size > len(self._window):
            self._window = os.pread(self._descriptor, max(size, self._read_bytes), self.offset)
            self._window_start, start = self.offset, 0
            if len(self._window) < size:
                raise OSError("an intermediate file ends early")
        self.offset += size
        return self._window[start : start + size]


class Merge:
    """The groups in some sections, each a file descriptor, an offset and a length."""

    def __init__(self, sections: list[tuple[int, int, int]], read_bytes: int) -> None:
        self.current_key: Any = None
        self.group_count = self.values_read = self.bytes_done = 0
        self.bytes_total = sum(length for _, _, length in sections)
        self._group = b""
        self._values_before = self._bytes_before = 0
        self._heaviest: list[HeavyGroup] = []
        self._values: Values | None = None
        self._pairs = ((key, value) for key, values in self for value in values)
        self._heap: list[tuple[bytes, int, _Cursor]] = []
        for index, section in enumerate(sections):
            cursor = _Cursor(*section, read_bytes)
            if cursor.advance():
                heapq.heappush(self._heap, (cursor.sort_key, index, cursor))

    def __iter__(self) -> "Merge":
        return self

    def __next__(self) -> tuple[Any, Values]:
        if self._values is not None:
            self._values.expire()
        while self._in_group():
            self._next_fragment()
        if not self._heap:
            raise StopIteration
        stored_key = self._begin_group()
        self.current_key = decode_value(stored_key) if stored_key else decode_plain(self._group)
        self.group_count += 1
        self._values = Values(self._group_values())
        return self.current_key, self._values

    def copy_to(self, write: Callable[[bytes], None]) -> None:
        """Write all the fragments as one section."""
        section = bytearray()
        while self._heap:
            stored_key = b"" if self._in_group() else self._begin_group()
            cursor = self._heap[0][2]
            section += fragment_head(
                cursor.sort_key, len(cursor.group), stored_key, cursor.values_length
            )
            read = cursor.open_values()
            while data := read(WRITE_BYTES):
                section += data
                if len(section) >= WRITE_BYTES:
                    write(bytes(section))
                    section.clear()
            self._next_fragment()
        if section:
            write(bytes(section))

    def next_lines(self, joint: bytes, size: int) -> bytes:
        """Pairs of bytes as lines, until these reach `size` bytes."""
        lines = bytearray()
        while len(lines) < size and (pair := next(self._pairs, None)):
            lines += joint.join(pair) + b"\n"
        return bytes(lines)

    def next_text(self, size: int) -> tuple[bytes, int]:
        """A short cut that only the compiled merge has: see native/plain.c.

        It gives about `size` bytes of `text` output and their number of lines, and stops before a
        pair that is not plain. Iteration goes on from that pair.
        """
        return b"", 0

    def heaviest(self) -> list[HeavyGroup]:
        """Of the groups that have ended, the heaviest first."""
        return self._heaviest

    def close(self) -> None:
        if self._values is not None:
            self._values.expire()
        self._heap, self._values = [], None

    def _in_group(self) -> bool:
        return bool(self._heap) and self._heap[0][2].group == self._group

    def _begin_group(self) -> bytes:
        """Start the next group. Its key is the one in the earliest section that has the group."""
        self._group = self._heap[0][2].group
        self._values_before, self._bytes_before = self.values_read, self.bytes_done
        _, earliest, cursor = self._heap[0]
        if cursor.sort_key == self._group:
            return cursor.stored_key
        for _, index, other in self._heap:
            if index < earliest and other.group == self._group:
                earliest, cursor = index, other
        return cursor.stored_key

    def _group_values(self) -> Iterator[Any]:
        while self._in_group():
            for value in read_values(self._heap[0][2].open_values()):
                self.values_read += 1
                yield value
            self._next_fragment()

    def _next_fragment(self) -> None:
        _, index, cursor = self._heap[0]
        self.bytes_done += cursor.offset - cursor.fragment_start
        if cursor.advance():
            heapq.heapreplace(self._heap, (cursor.sort_key, index, cursor))
        else:
            heapq.heappop(self._heap)
        if self.group_count and not self._in_group():
            read = self.values_read - self._values_before, self.bytes_done - self._bytes_before
            add_if_heavy(self._heaviest, (self.current_key, *read))
