"""What a reducer does with the records of two datasets that share a key."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO, Any

from mapreduce import counting
from mapreduce.pipeline.operation import CHANGED

Sides = Iterable[tuple[int, bytes]]
"""Packed records, each with its side: all of side 0, and then all of side 1."""

_HELD_BYTES = 4 << 20


class _Spool:
    """Packed records to read many times. Only the latest are in memory."""

    def __init__(self) -> None:
        self.count = self._bytes = self._blocks = 0
        self._held: list[bytes] = []
        self.file: IO[bytes] | None = None

    def add(self, packed: bytes) -> None:
        self._held.append(packed)
        self.count, self._bytes = self.count + 1, self._bytes + len(packed) + 64
        if self._bytes > _HELD_BYTES:
            # The working folder is on the scratch volume.
            self.file = self.file or tempfile.TemporaryFile(dir=".")  # noqa: SIM115
            pickle.dump(self._held, self.file)
            self._held, self._bytes, self._blocks = [], 0, self._blocks + 1

    def __iter__(self) -> Iterator[bytes]:
        if self.file:
            self.file.seek(0)
            for _ in range(self._blocks):
                yield from pickle.load(self.file)
        yield from self._held


def join(how: str, sides: Sides) -> Iterator[Any]:
    """The right side comes first. Each pair is unpacked anew, since a function may change it."""
    rights, has_left, loads = _Spool(), False, pickle.loads
    try:
        for is_left, packed in sides:
            if not is_left:
                rights.add(packed)
                continue
            has_left = True
            if not rights.count and how != "inner":
                yield loads(packed) if how == "anti" else (loads(packed), None)
            elif how != "anti":
                for right in rights:
                    yield loads(packed), loads(right)
        if how == "outer" and not has_left:
            for right in rights:
                yield None, loads(right)
    finally:
        if rights.file:
            rights.file.close()


def count_changes(sides: Sides) -> Iterator[Any]:
    """Given the copies of one record before a round and after it, yields those after."""
    gained = 0
    for is_after, packed in sides:
        gained += 1 if is_after else -1
        if is_after:
            yield pickle.loads(packed)
    counting.count(CHANGED, abs(gained))
