"""How `near_distinct` estimates the similarity of two texts, and finds those worth comparing."""

import math
from binascii import hexlify, unhexlify
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest, xxh3_64_intdigest, xxh3_128_digest

from mapreduce.errors import JobError
from mapreduce.pipeline.words import word_hashes
from mapreduce.values import describe

HASHES = 112
_THROWS = 768
"""Enough to leave one bin in 400 empty."""
_ODD = np.array([xxh3_64_intdigest(b"%d" % n) | 1 for n in range(_THROWS)], np.uint64)


def digest_of(text: object) -> bytes:
    if not isinstance(text, str):
        raise JobError(f"near_distinct() compares strings, and was given {describe(text)}")
    return xxh3_128_digest(text.encode(errors="surrogatepass"))


def hashes_of(tokens: Iterable[str]) -> Any:
    encoded = map(str.encode, tokens, repeat("utf-8"), repeat("surrogatepass"))
    return np.frombuffer(b"".join(map(xxh3_64_digest, encoded)), "<u8")


def minhashes(words: Any, ngram: int) -> Any:
    """After "Fast Similarity Sketching" (Dahlgaard, Knudsen and Thorup, 2017).

    Each turn throws every ngram into one bin, which keeps the greatest of its first turn.
    That is less work than hashing each ngram once for each bin, and its estimate varies less.
    """
    ngrams = np.correlate(words, _ODD[-min(ngram, len(words)) :], "valid")
    ngrams.sort()
    # A repeated ngram fills no further bin, so it must not count towards the throws.
    if np.count_nonzero(repeats := ngrams[1:] == ngrams[:-1]):
        ngrams = ngrams[np.append(~repeats, True)]
    # The last throw into a bin stays there, so the turns go backwards.
    thrown = ngrams * _ODD[(_THROWS - 1) // len(ngrams) :: -1, None]
    # Or any two texts would agree in a bin that both leave empty.
    bins = ngrams[-1:].repeat(128)
    bins.put((thrown >> 57).view(np.int64), thrown)
    # The leading bits chose the bin. This makes them depend on all the others.
    return bins[:HASHES] * _ODD[:HASHES]


class MinHash:
    """Keeps only the first hexadecimal digits of each hash, as in b-bit MinHash.

    Digits also agree by chance, so more near copies share a bucket than whole hashes would allow.
    """

    def __init__(
        self,
        threshold: float,
        ngram: int,
        bands: int | None,
        tokenize: Callable[[str], Iterable[str]] | None,
    ) -> None:
        if not 0 < threshold <= 1:
            raise ValueError(f"threshold is above 0 and at most 1, not {threshold!r}")
        if type(ngram) is not int or ngram < 1:
            raise ValueError(f"ngram is a whole number from 1, not {ngram!r}")
        if bands is None:
            # The fewest in which 95% of the pairs at the threshold meet.
            enough = (n for n in range(1, HASHES) if (1 - threshold ** (HASHES // n)) ** n <= 0.05)
            bands = next(enough, HASHES)
        elif type(bands) is not int or not 1 <= bands <= HASHES:
            raise ValueError(f"bands is a whole number from 1 to {HASHES}, not {bands!r}")
        self._ngram, self._tokenize = ngram, tokenize
        # Three standard deviations below the digits that agree at the threshold, some by chance.
        share = threshold + (1 - threshold) / 16
        self._agreeing = HASHES * share - 3 * math.sqrt(HASHES * share * (1 - share))
        # With a low threshold, two texts that met by accident could pass for alike.
        bucket_digits, rows = 8 if threshold >= 0.5 else 16, HASHES // bands
        self._held = np.dtype(f"S{math.ceil(bucket_digits / rows)}")
        size = rows * self._held.itemsize
        self.bands = {b"%c" % n: slice(n * size, (n + 1) * size) for n in range(bands)}
        """By each band's name, its part of a text's digits."""

    def digits(self, text: str) -> bytes:
        words = hashes_of(self._tokenize(text)) if self._tokenize else word_hashes(text)
        hashes = minhashes(words if len(words) else hashes_of([ascii(text)]), self._ngram)
        return np.frombuffer(hexlify(hashes.astype(">u8")), "S16").astype(self._held).tobytes()

    def sketch(self, digits: bytes) -> bytes:
        """One digit of each hash, two to a byte."""
        return unhexlify(digits[:: self._held.itemsize])

    def are_alike(self, sketch: bytes, other: bytes) -> bool:
        differences = int.from_bytes(sketch) ^ int.from_bytes(other)
        return differences.to_bytes(len(sketch)).hex().count("0") >= self._agreeing
