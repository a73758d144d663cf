"""How `near_distinct` splits a text by default."""

import re
import unicodedata
from typing import Any

import numpy as np

_BASE, _LONGEST = 0x9E3779B97F4A7C15, 16_000
_POWERS, _INVERSES = (
    np.full(_LONGEST + 1, pow(_BASE, sign, 2**64), np.uint64).cumprod() for sign in (1, -1)
)
_CHUNK = re.compile(rb"^$|.{1,%d}(?= |$)|.{%d}" % (_LONGEST, _LONGEST), re.DOTALL)
"""As many whole words as there are powers for."""


class _Replacements(dict[int, int]):
    def __missing__(self, code: int) -> int:
        self[code] = code if unicodedata.category(chr(code))[0] in "LMN" else ord(" ")
        return self[code]


_REPLACEMENTS = _Replacements()


def _spaced(text: str) -> str:
    return text.lower().translate(_REPLACEMENTS)


def words(text: str) -> list[str]:
    """Runs of letters, marks and digits. A regular expression would drop Hindi's vowel marks."""
    return _spaced(text).split()


def word_hashes(text: str) -> Any:
    """A hash of each of `words(text)`, with no Python object for each."""
    chunks = _CHUNK.findall(_spaced(text).encode())
    return _hashes(chunks[0]) if len(chunks) == 1 else np.concatenate(list(map(_hashes, chunks)))


def _hashes(chunk: bytes) -> Any:
    """Each word as a polynomial in its bytes, divided by the power at which it starts."""
    codes = np.frombuffer(b" " + chunk, np.uint8) ^ ord(" ")
    in_word = codes.astype(bool)
    (starts,) = (in_word[1:] > in_word[:-1]).nonzero()
    sums = np.add.reduceat(codes * _POWERS[: len(codes)], starts) * _INVERSES[starts]
    # Or words that differ alike, as numbers do, would have hashes that do, and skew the estimate.
    return sums ^ sums >> 29
