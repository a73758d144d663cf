"""The functions of `near_distinct`. Their records are bytes, which cost a shuffle least.

A text's node is its position in the input and then its digest, so the smallest node is the first.
Its sketch has a byte of each MinHash. Two sketches agree in about the share that the texts do.
"""

import functools
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest, xxh3_128_digest

from mapreduce import task
from mapreduce.errors import JobError
from mapreduce.pipeline.words import encoded_words
from mapreduce.values import describe

Tokenize = Callable[[str], Iterable[str]]
HASHES = 112
_BUCKET, _POSITION, _NODE = 8, 16, 32
_COMPARED = 16
"""How many of a bucket's unlike texts the next one is compared with."""
_GROUP = 2
"""Buckets that start with the same two bytes share a call of `links`. Most have one member, and a
call for each would cost more than hashing does. A call holds one in 65,536 of the buckets."""
_RUNS = 1024
"""How many of a text's runs are hashed at once."""


def text_of(get: Callable[[Any], Any], record: Any) -> str:
    if not isinstance(text := get(record), str):
        raise JobError(f"near_distinct() compares strings, and was given {describe(text)}")
    return text


def _digest(text: str) -> bytes:
    return xxh3_128_digest(text.encode(errors="surrogatepass"))


@functools.cache
def _odd_numbers(count: int, seed: int) -> Any:
    return np.array([xxh3_64_intdigest(b"%d" % n, seed) | 1 for n in range(count)], np.uint64)


# 32 bits multiply faster. Using each half of a run's hash in turn keeps all 64 against collisions.
_FACTORS = _odd_numbers(HASHES, 3).astype(np.uint32).reshape(-1, 2, 1)


class Members:
    """Gives a text's node and sketch after each of its buckets. It must see a task's in order."""

    def __init__(self, tokenize: Tokenize | None, ngram: int, bands: int) -> None:
        self._tokenize, self._ngram, self._bands = tokenize, ngram, bands
        self._attempt, self._seen = ("", 0), 0

    def __call__(self, text: str) -> list[bytes]:
        if self._attempt != (task.id, task.attempt):
            self._attempt, self._seen = (task.id, task.attempt), 0
        self._seen += 1
        minima = self._minima(text, digest := _digest(text))
        node = struct.pack(">QQ", int(task.id.rpartition("-")[2]), self._seen) + digest
        member = node + (minima % 251).astype(np.uint8).tobytes()
        weighted = (minima * _odd_numbers(HASHES, 1))[: HASHES - HASHES % self._bands]
        sums = np.add.reduce(weighted.reshape(self._bands, -1), axis=1)
        # One more bucket, so that exact copies meet however crowded the others are.
        buckets = sums.astype("<u8").tobytes() + digest[:_BUCKET]
        return [buckets[at : at + _BUCKET] + member for at in range(0, len(buckets), _BUCKET)]

    def _minima(self, text: str, digest: bytes) -> Any:
        tokenize = self._tokenize
        tokens = list(map(str.encode, tokenize(text))) if tokenize else encoded_words(text)
        hashes = np.frombuffer(b"".join(map(xxh3_64_digest, tokens or [digest])), ">u8")
        runs = np.convolve(hashes, _odd_numbers(self._ngram, 2)[: len(hashes)], "valid")
        halves = runs.astype("<u8").view("<u4").reshape(-1, 2).T.copy()
        pieces = (halves[:, at : at + _RUNS] * _FACTORS for at in range(0, len(runs), _RUNS))
        minima = (np.minimum.reduceat(piece, [0], axis=2) for piece in pieces)
        return functools.reduce(np.minimum, minima).ravel()


def group_of(member: bytes) -> bytes:
    return member[:_GROUP]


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
            if (sketch ^ int.from_bytes(other[end:])).to_bytes(HASHES).count(0) >= agreeing:
                is_new = False
                yield member[_BUCKET:end], other[_BUCKET:end]
        if is_new:
            unlike[bucket] = [*unlike[bucket][1 - _COMPARED :], member]


def removal(labelled: tuple[bytes, bytes]) -> list[tuple[bytes]]:
    """A digest with no record, for a text that is not its cluster's first."""
    digest, first = (node[_POSITION:] for node in labelled)
    return [] if digest == first else [(digest,)]


def with_digest(get: Callable[[Any], Any], record: Any) -> tuple[bytes, Any]:
    return _digest(text_of(get, record)), record


def first_unless_removed(_: bytes, entries: Iterator[tuple[Any, ...]]) -> list[Any]:
    return list(next(entries)[1:])
