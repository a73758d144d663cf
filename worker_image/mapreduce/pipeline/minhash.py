"""The functions of `near_distinct`. Their records are bytes, which cost a shuffle least.

A text's node is its position in the input and then its digest, so the smallest node is the first.
Its sketch has a hexadecimal digit of each MinHash.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest, xxh3_128_digest

from mapreduce import task
from mapreduce.errors import JobError
from mapreduce.pipeline.words import encoded_words
from mapreduce.usercode.task_facts import TASK_ID
from mapreduce.usercode.unseen_reads import note_fact
from mapreduce.values import describe

HASHES = 112
_BUCKET, _POSITION, _NODE = 8, 8, 24
_COMPARED = 16
"""How many of a bucket's unlike texts the next one is compared with."""
_THROWS = 768
"""Enough to leave one bin in 400 empty."""
_ODD = np.array([xxh3_64_intdigest(b"%d" % n) | 1 for n in range(_THROWS)], np.uint64)
_RANKS = np.arange(_THROWS, dtype=np.uint64)[:, None] << 47
_EMPTY = np.full(128, 2**64 - 1, np.uint64)


def minhashes(tokens: list[bytes], ngram: int) -> Any:
    """By "Fast Similarity Sketching" (Dahlgaard, Knudsen and Thorup, 2017).

    Each round throws every run of words into one bin, which keeps the least of its first round.
    That is less work than hashing each run once for each bin, and its estimate varies less.
    """
    hashes = np.frombuffer(b"".join(map(xxh3_64_digest, tokens)), "<u8")
    runs = np.correlate(hashes, _ODD[-min(ngram, len(hashes)) :], "valid")
    rounds, bins = -(-_THROWS // len(runs)), _EMPTY.copy()
    thrown = runs * _ODD[:rounds, None]
    places = thrown.view(np.int64).ravel() >> 57
    np.minimum.at(bins, places, (thrown << 7 >> 17 | _RANKS[:rounds]).ravel())
    return bins[:HASHES]


class Members:
    """Gives a text's node and sketch after each of its buckets. It must see a task's in order."""

    def __init__(
        self, tokenize: Callable[[str], Iterable[str]] | None, ngram: int, bands: int
    ) -> None:
        self._tokenize, self._ngram, self._bands = tokenize, ngram, bands
        self._attempt, self._position = ("", 0), 0

    def __call__(self, text: str) -> list[bytes]:
        if self._attempt != (attempt := (task.id, task.attempt)):
            note_fact(TASK_ID)
            self._attempt, self._position = attempt, int(task.id.rpartition("-")[2]) << 40
        self._position += 1
        digest, tokenize = _digest(text), self._tokenize
        tokens = list(map(str.encode, tokenize(text))) if tokenize else encoded_words(text)
        minima = minhashes(tokens or [digest], self._ngram)
        sketch = bytes.fromhex(minima.astype(np.uint8).tobytes().hex()[1::2])
        member = self._position.to_bytes(_POSITION) + digest + sketch
        size = HASHES - HASHES % self._bands
        sums = minima[:size].reshape(self._bands, -1) @ _ODD[: size // self._bands]
        # One more bucket, so that exact copies meet however crowded the others are.
        buckets = sums.astype("<u8").tobytes() + digest[:_BUCKET]
        return [buckets[at : at + _BUCKET] + member for at in range(0, len(buckets), _BUCKET)]


def group_of(member: bytes) -> bytes:
    """Most buckets have one member, and a call for each would cost more than hashing does."""
    return member[:2]


def links(agreeing: float, _: bytes, members: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Joins each text of a bucket to the earlier ones that it is like, of a bounded few."""
    unlike: dict[bytes, list[bytes]] = {}
    end = _BUCKET + _NODE
    for member in members:
        if (bucket := member[:_BUCKET]) not in unlike:
            unlike[bucket] = [member]
            continue
        sketch, is_new = int.from_bytes(member[end:]), True
        for other in unlike[bucket]:
            if f"{sketch ^ int.from_bytes(other[end:]):0{HASHES}x}".count("0") >= agreeing:
                is_new = False
                yield member[_BUCKET:end], other[_BUCKET:end]
        if is_new:
            unlike[bucket] = [*unlike[bucket][1 - _COMPARED :], member]


def removal(labelled: tuple[bytes, bytes]) -> list[tuple[bytes]]:
    """A digest with no record, for a text that is not its cluster's first."""
    digest, first = (node[_POSITION:] for node in labelled)
    return [] if digest == first else [(digest,)]


def text_of(get: Callable[[Any], Any], record: Any) -> str:
    if not isinstance(text := get(record), str):
        raise JobError(f"near_distinct() compares strings, and was given {describe(text)}")
    return text


def with_digest(get: Callable[[Any], Any], record: Any) -> tuple[bytes, Any]:
    return _digest(text_of(get, record)), record


def first_unless_removed(_: bytes, entries: Iterator[tuple[Any, ...]]) -> list[Any]:
    return list(next(entries)[1:])


def _digest(text: str) -> bytes:
    return xxh3_128_digest(text.encode(errors="surrogatepass"))
