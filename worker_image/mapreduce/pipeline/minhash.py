"""The functions of `near_distinct`. Their records are bytes, which cost a shuffle least.

A text's node is its position in the input and then its digest, so the smallest node is the first.
Its sketch has a byte of each MinHash. Two sketches agree in about the share that the texts do.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from mapreduce import task
from mapreduce.errors import JobError
from mapreduce.values import describe

Tokenize = Callable[[str], Iterable[str]]
HASHES = 112
_BUCKET, _POSITION, _NODE = 8, 16, 32
_COMPARED = 16
"""How many of a bucket's unlike texts the next one is compared with."""


def text_of(get: Callable[[Any], Any], record: Any) -> str:
    if not isinstance(text := get(record), str):
        raise JobError(f"near_distinct() compares strings, and was given {describe(text)}")
    return text


def _digest(text: str) -> bytes:
    return xxh3_128_digest(text.encode(errors="surrogatepass"))


def _odd_numbers(count: int, seed: int) -> Any:
    return np.array([xxh3_64_intdigest(b"%d" % n, seed) | 1 for n in range(count)], np.uint64)


class Signatures:
    """Gives each text's node, sketch and buckets. It must see a task's texts in order."""

    def __init__(self, tokenize: Tokenize, ngram: int, bands: int) -> None:
        self._tokenize, self._ngram, self._bands = tokenize, ngram, bands
        self._attempt, self._seen = ("", 0), 0

    def __call__(self, texts: list[str]) -> Iterator[tuple[bytes, bytes]]:
        if self._attempt != (task.id, task.attempt):
            self._attempt, self._seen = (task.id, task.attempt), 0
        task_number, digests = int(task.id.rpartition("-")[2]), list(map(_digest, texts))
        minima, used = self._minima(texts, digests), HASHES - HASHES % self._bands
        weighted = (minima * _odd_numbers(HASHES, 1))[:, :used]
        buckets = weighted.reshape(len(texts), self._bands, -1).sum(axis=2).astype("<u8")
        sketches = (minima % 251).astype(np.uint8)
        for digest, sketch, own in zip(digests, sketches, buckets, strict=True):
            self._seen += 1
            node = struct.pack(">QQ", task_number, self._seen) + digest
            # One more bucket, so that exact copies meet however crowded the others are.
            yield node + sketch.tobytes(), own.tobytes() + digest[:_BUCKET]

    def _minima(self, texts: list[str], digests: list[bytes]) -> Any:
        weights, ngrams = _odd_numbers(self._ngram, 2), []
        for text, digest in zip(texts, digests, strict=True):
            tokens = list(map(str.encode, self._tokenize(text))) or [digest]
            hashes = np.fromiter(map(xxh3_64_intdigest, tokens), np.uint64, len(tokens))
            ngrams.append(np.convolve(hashes, weights[: len(tokens)], "valid"))
        starts = np.cumsum([0, *map(len, ngrams[:-1])])
        # 32 bits multiply faster. Using each half in turn keeps all 64 against collisions.
        halves = np.concatenate(ngrams).astype("<u8").view("<u4").reshape(-1, 2).T.copy()
        factors = enumerate(_odd_numbers(HASHES, 3).astype(np.uint32))
        return np.column_stack([np.minimum.reduceat(halves[n % 2] * f, starts) for n, f in factors])


def in_buckets(signature: tuple[bytes, bytes]) -> list[bytes]:
    member, buckets = signature
    return [buckets[at : at + _BUCKET] + member for at in range(0, len(buckets), _BUCKET)]


def bucket_of(member: bytes) -> bytes:
    return member[:_BUCKET]


def links(agreeing: float, _: bytes, members: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Joins each text of a bucket to the earlier ones that it is like, of a bounded few."""
    unlike, end = [next(members)], _BUCKET + _NODE
    for member in members:
        sketch, is_new = int.from_bytes(member[end:]), True
        for other in unlike:
            if (sketch ^ int.from_bytes(other[end:])).to_bytes(HASHES).count(0) >= agreeing:
                is_new = False
                yield member[_BUCKET:end], other[_BUCKET:end]
        if is_new:
            unlike = [*unlike[1 - _COMPARED :], member]


def removal(labelled: tuple[bytes, bytes]) -> list[tuple[bytes]]:
    """A digest with no record, for a text that is not its cluster's first."""
    digest, first = (node[_POSITION:] for node in labelled)
    return [] if digest == first else [(digest,)]


def with_digest(get: Callable[[Any], Any], record: Any) -> tuple[bytes, Any]:
    return _digest(text_of(get, record)), record


def first_unless_removed(_: bytes, entries: Iterator[tuple[Any, ...]]) -> list[Any]:
    return list(next(entries)[1:])
