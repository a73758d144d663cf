"""Hadoop's `aggregate` reducer. A key such as `LongValueSum:word` says what becomes of its values.

A job uses it with `code: {module: mapreduce.aggregate}`.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from mapreduce.errors import JobError


def _java_double(number: float) -> str:
    if not math.isfinite(number):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[repr(number)]
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, _, exponent = f"{Decimal(repr(number)).normalize():e}".partition("e")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"


def _double_sum(values: Iterable[str]) -> str:
    # Not sum(), whose rounding differs between Python's versions.
    return _java_double(functools.reduce(operator.add, map(float, values), 0.0))


def _java_order(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")


def _tally(values: Iterable[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for value in values:
        name, tab, count = value.rpartition("\t")
        counts[name if tab else value] += int(count) if tab else 1
    return counts


def _histogram(values: Iterable[str]) -> str:
    counts = sorted(_tally(values).values())
    mean = sum(counts) / len(counts)
    squares = functools.reduce(operator.add, ((count - mean) ** 2 for count in counts))
    spread = map(_java_double, (mean, math.sqrt(squares / len(counts))))
    figures = len(counts), counts[0], counts[len(counts) // 2], counts[-1]
    return "\t".join([*map(str, figures), *spread])


_FOLDS: dict[str, Callable[[Iterable[str]], str]] = {
    "LongValueSum": lambda values: str(sum(map(int, values))),
    "DoubleValueSum": _double_sum,
    "LongValueMax": lambda values: str(max(map(int, values))),
    "LongValueMin": lambda values: str(min(map(int, values))),
    "StringValueMax": lambda values: max(values, key=_java_order),
    "StringValueMin": lambda values: min(values, key=_java_order),
}
_REPORTS = _FOLDS | {
    "UniqValueCount": lambda values: str(len(set(values))),
    "ValueHistogram": _histogram,
}


def _kind(key: str) -> str:
    kind, colon, _ = key.partition(":")
    if not colon or kind not in _REPORTS:
        raise JobError(f"a key must start with one of {', '.join(_REPORTS)}, and a colon")
    return kind


def combiner(key: str, values: Iterable[str]) -> Iterator[tuple[str, str]]:
    kind = _kind(key)
    if kind == "ValueHistogram":
        yield from ((key, f"{name}\t{count}") for name, count in _tally(values).items())
    elif kind == "UniqValueCount":
        yield from ((key, value) for value in dict.fromkeys(values))
    else:
        yield key, _FOLDS[kind](values)


def reducer(key: str, values: Iterable[str]) -> Iterator[tuple[None, str]]:
    report = _REPORTS[_kind(key)](values)
    yield None, f"{key.partition(':')[2]}\t{report}"
