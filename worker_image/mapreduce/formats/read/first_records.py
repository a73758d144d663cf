"""A file's first records, which tell a fault of the whole file from a bad record."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVar

Chunk = TypeVar("Chunk")
RawRecord = tuple[int, bytes]

FIRST_RECORDS = 20
FIRST_BYTES = 2**20


def first_records(
    chunks: Iterator[Chunk], records: Callable[[Chunk], Iterable[RawRecord]]
) -> tuple[list[RawRecord], Iterator[Chunk]]:
    """The same records however the file was read, each with its offset, and the chunks again."""
    read: list[Chunk] = []
    found: list[RawRecord] = []
    for chunk in chunks:
        before = len(found)
        for record in records(chunk):
            found.append(record)
            if len(found) == FIRST_RECORDS or record[0] - found[0][0] > FIRST_BYTES:
                return found, chain(read, [chunk], chunks)
        if len(found) > before:
            read.append(chunk)
    return found, iter(read)


def mostly_bad(bad: Sequence[bool]) -> bool:
    """Two from the very first record, or else three, that are a majority and go on to the end."""
    count = sum(bad)
    # Among many, one good record at the end may be chance.
    goes_on = any(bad[-2:]) if count > 3 else any(bad[-1:])
    return goes_on and 2 * count > len(bad) and count >= (2 if bad[0] else 3)


def is_json(text: str) -> bool:
    try:
        json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return False
    return True
