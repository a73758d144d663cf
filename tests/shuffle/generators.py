"""Seeded keys and values that crowd around the places where an encoding can go wrong."""

import math
import sys
from collections import Counter, namedtuple
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np

from mapreduce.shuffle import Limits

Point = namedtuple("Point", "x y")

_EDGES = [0, 1, 127, 128, 2**53, 2**63, 2**64, 10**19, 10**22, 10**23, 2**1024, 10**400]
_FLOATS = [0.0, 0.1, 0.5, 5e-324, sys.float_info.max, math.inf, math.nan, 1e23]
_DECIMALS = ["0", "0.1", "0.10", "0.5", "1E-400", "2E-400", "1E+400", "Infinity", "NaN", "1.00"]
_LETTERS = ["\0", "\1", "\2", "a", "b", "\x7f", "é", "\u4e2d", "\ud800", "\udc00", "\uffff", "😀"]
_ZONES = [None, UTC, timezone(timedelta(hours=1)), timezone(timedelta(hours=-1))]


def number(random):
    near_edge = random.choice(_EDGES[: random.choice([2, 8, 12])]) + random.randint(-2, 2)
    choices = [
        near_edge,
        near_edge,
        float(min(near_edge, 2**1000)),
        Decimal(near_edge),
        Decimal(f"{near_edge}.5"),
        random.getrandbits(64),
        random.random() < 0.5,
        random.choice(_FLOATS),
        Decimal(random.choice(_DECIMALS)),
    ]
    chosen = random.choice(choices)
    if random.random() < 0.7:
        return chosen
    return chosen.copy_negate() if isinstance(chosen, Decimal) else -chosen


def text(random):
    start = random.choice(["", "", "abcdef", "https://example.com/" * random.choice([1, 8])])
    letters = _LETTERS[: random.choice([5, 12])]
    return start + "".join(random.choices(letters, k=random.randint(0, 3)))


def moment(random):
    day = random.choice([date.min, date(1900, 3, 1), date(2024, 2, 29), date(2024, 3, 1), date.max])
    if random.random() < 0.3:
        return day
    clock = random.choice([0, 1, 23]), 59, 59, random.choice([0, 999_999])
    zone = random.choice(_ZONES)
    return datetime(day.year, day.month, day.day, *clock, zone, fold=random.randint(0, 1))


def scalar(random):
    make = random.choice([number, number, text, text, moment, bytes, None])
    if make is bytes:
        return bytes(random.choices([0, 1, 2, 97, 254, 255], k=random.choice([0, 1, 2, 9])))
    return make and make(random)


def key(random, depth=2):
    if depth and random.random() < 0.3:
        return tuple(key(random, depth - 1) for _ in range(random.randint(0, 3)))
    return scalar(random)


def value(random, depth=2):
    if not depth or random.random() < 0.6:
        return scalar(random)
    items = [value(random, depth - 1) for _ in range(random.randint(0, 3))]
    choices = [
        items,
        tuple(items),
        {key(random, 1): item for item in items},
        {text(random): item for item in items},
        {text(random), 3},
        frozenset([text(random)]),
        np.arange(6, dtype=random.choice(["int8", "float32"])).reshape(2, 3).T,
        Counter(text(random)),
        Point(1, items),
    ]
    return random.choice(choices)


def limits(random):
    return Limits(
        spill_bytes=random.choice([1, 700, 8000, 1 << 20]),
        block_bytes=random.choice([1, 500, 1 << 20]),
        read_bytes=random.choice([1, 13, 1 << 16]),
        fan_in=random.choice([2, 3, 256]),
    )


def maps(random, make_key, make_value):
    keys = [make_key(random) for _ in range(random.choice([1, 6, 60]))]
    return [
        [(random.choice(keys), make_value(random)) for _ in range(random.choice([0, 3, 70]))]
        for _ in range(random.randint(1, 5))
    ]
