import enum
import itertools
import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal, localcontext
from random import Random

import numpy as np
import pytest

from mapreduce.errors import JobError
from mapreduce.shuffle import KeyOrder, MapOutputWriter, collect_blocks
from tests.shuffle import generators
from tests.shuffle.engine import compare, exactly, shuffled


class Colour(enum.StrEnum):
    RED = "red"


NOON = datetime(2024, 1, 1, 12)
EQUAL_KEYS = [
    [1.0, 1, True, Decimal("1.00"), np.int8(1), np.float32(1), np.True_],
    [-0.0, 0.0, 0, False, Decimal("-0")],
    [math.nan, -math.nan, np.float32("nan"), Decimal("NaN"), Decimal("sNaN")],
    [2**64, float(2**64), Decimal(2**64)],
    [2**63 + 1, np.uint64(2**63 + 1), Decimal(2**63 + 1)],
    [(1, ("a", math.nan)), [1.0, ["a", math.nan]], generators.Point(1, ("a", math.nan))],
    ["red", np.str_("red"), Colour.RED],
    [NOON, np.datetime64("2024-01-01T12:00", "ns")],
    [NOON.date(), np.datetime64("2024-01-01")],
    [NOON.replace(tzinfo=UTC), NOON.replace(hour=13, tzinfo=timezone(timedelta(hours=1)))],
]


@pytest.mark.parametrize("keys", EQUAL_KEYS, ids=lambda keys: repr(keys[0]))
def test_equal_keys_are_one_group_under_the_first(kernel, keys):
    groups = shuffled([(key, position) for position, key in enumerate(keys)])
    assert exactly(groups) == exactly([(keys[0], list(range(len(keys))))])


def test_the_order_across_types(kernel):
    keys = [
        *(None, -math.inf, -(10**400), -(2**53) - 1, Decimal("0.1"), 0.1, 2**53, 2**53 + 1),
        *(10**400, math.inf, math.nan, "", "\0", "a", "a\0", "\ud800", "\uffff", "😀", b"", b"a"),
        *(date.max, datetime.min, datetime.min.replace(tzinfo=UTC), (), (None,), (1,), (1, 1)),
    ]
    groups = shuffled([(key, None) for key in reversed(keys)])
    assert exactly([key for key, _ in groups]) == exactly(keys)


@pytest.mark.parametrize("order", [(), ("desc",), ("asc", "desc")])
def test_sort_keys_compare_as_their_keys(order):
    random = Random(0)
    sort_key = KeyOrder(None, order).sort_key
    keys = sorted((generators.key(random) for _ in range(3000)), key=sort_key)
    for left, right in itertools.pairwise(keys):
        assert min(compare(right, left, order), 1) == (sort_key(left) != sort_key(right))


def test_sort_keys_never_change_because_stored_plans_hold_them():
    key = (None, 1, -(2**53) - 1, "é\0", b"\1", date(2024, 1, 1), NOON.replace(tzinfo=UTC))
    assert KeyOrder(None, ["desc"]).sort_key(key) == bytes.fromhex(
        "08 fe 02bff000000000000001 023cbffffffffffffe02 7ffffffffffffff0"
        "c6cfcfc8cec6c6cdcacbc8cbcfc6c6ccff 03c3a9010100 04010200 05000b4646"
        f"07{((738886 * 24 + 12) * 3600 * 10**6):016x} 00"
    )


def test_sort_keys_ignore_the_decimal_context():
    keys = [Decimal("1.23456789"), Decimal("-1.23456789"), 10**30 + 1]
    expected = [KeyOrder().sort_key(key) for key in keys]
    with localcontext(prec=2, capitals=0):
        assert [KeyOrder().sort_key(key) for key in keys] == expected


def test_an_int_too_long_to_print_is_a_key(kernel):
    assert shuffled([(10**5000 + 1, 1), (10**5000, 2)]) == [(10**5000, [2]), (10**5000 + 1, [1])]


def test_a_group_takes_the_key_that_came_first_not_the_one_that_sorts_first(kernel):
    groups = shuffled([((1.0, "b"), "b"), ((1, "a"), "a")], order=KeyOrder(1))
    assert exactly(groups) == exactly([((1.0,), ["a", "b"])])


@pytest.mark.parametrize("key", ["ab", ("a",), 7])
def test_group_by_needs_long_enough_tuples(kernel, key):
    with pytest.raises(JobError, match="groupBy is 2, so each key must be a tuple"):
        shuffled([(key, 1)], order=KeyOrder(2))


@pytest.mark.parametrize(
    ("key", "name"),
    [
        ({"a": 1}, "dict"),
        (("a", [frozenset()]), "frozenset"),
        (np.arange(2), "numpy.ndarray"),
        (np.timedelta64(1, "ps"), "numpy.timedelta64"),
        (np.datetime64(1, "ns"), "numpy.datetime64"),
        (bytearray(b"a"), "bytearray"),
        (1j, "complex"),
    ],
)
def test_an_unsupported_key_fails_by_name(kernel, key, name):
    with pytest.raises(JobError, match=f"unsupported key: {name}"):
        shuffled([(key, 1)])
    with pytest.raises(JobError, match=f"unsupported key: {name}"):
        list(collect_blocks(lambda *pair: [pair], [key], [1]))


@pytest.mark.parametrize("order", [None, ["desc"]])
def test_the_writer_knows_its_keys_types(kernel, tmp_path, order):
    writer = MapOutputWriter(tmp_path, KeyOrder(None, order), 1)
    writer.add_pairs([("a", 1), (1, 1), (2.5, 1), (("a",), 1)])
    writer.finish()
    assert (writer.key_types, writer.pairs) == ({"string", "number", "tuple"}, 4)
