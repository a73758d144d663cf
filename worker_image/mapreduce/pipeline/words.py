"""How `near_distinct` splits a text by default."""

import unicodedata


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


def encoded_words(text: str) -> list[bytes]:
    """The same in UTF-8, with no call for each word."""
    return _spaced(text).encode().split()
