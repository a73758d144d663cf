"""What mappers, combiners and reducers may yield, and what they are given."""

import gc
import itertools
import math
import sys
from collections import Counter, defaultdict
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from mapreduce.errors import JobError
from mapreduce.shuffle import KeyOrder, Limits, MapOutputWriter, collect_blocks
from tests.shuffle.engine import exactly, shuffled


def collected(result):
    blocks = collect_blocks(lambda *_: result, [0], [0])
    return [pair for block in blocks for pair in zip(*block, strict=True)]


def passed_through_shuffle(result):
    return shuffled(result, "identity")


@pytest.fixture(params=[collected, passed_through_shuffle])
def passed_on(request, kernel):
    return request.param


def test_values_are_captured_when_yielded(passed_on):
    def mapper():
        value = {"list": [], "set": set(), "array": np.zeros(1), "nested": ([],)}
        for count in range(2):
            yield [count], value
            value["list"].append(1)
            value["set"].add(1)
            value["array"] += 1
            value["nested"][0].append(1)

    assert exactly(passed_on(mapper())) == exactly(
        [
            ((0,), {"list": [], "set": set(), "array": np.zeros(1), "nested": ([],)}),
            ((1,), {"list": [1], "set": {1}, "array": np.ones(1), "nested": ([1],)}),
        ]
    )


def test_numpy_scalars_become_python_values(passed_on):
    result = passed_on([(np.int8(1), [np.uint8(200), np.float64(0.5), np.str_("a"), np.True_])])
    assert exactly(result) == exactly([(1, [200, 0.5, "a", True])])


@pytest.mark.parametrize("item", ["ab", b"ab", {1: 2, 3: 4}, {1, 2}, (1,), (1, 2, 3), 7, None])
def test_a_yield_that_is_not_a_pair_fails_by_name(passed_on, item):
    with pytest.raises(JobError, match=rf"a \(key, value\) pair, but got {type(item).__name__}"):
        passed_on([item])


@pytest.mark.parametrize("result", ["", {(1, 2): 3}, 7])
def test_a_result_that_holds_no_pairs_fails_by_name(passed_on, result):
    with pytest.raises(JobError, match=f"the function returned {type(result).__name__}"):
        passed_on(result)


def test_none_is_no_pairs(passed_on):
    assert passed_on(None) == []


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (object(), "object"),
        ([{"a": Fraction(1)}], "fractions.Fraction"),
        ({1j: 1}, "complex"),
        ({range(1)}, "range"),
        (np.array([print], object), "builtin_function"),
        (np.ma.array([1]), "numpy.ma.MaskedArray"),
    ],
)
def test_an_unsupported_value_fails_by_name(passed_on, value, name):
    with pytest.raises(JobError, match=f"unsupported value: {name}"):
        passed_on([(1, value)])


def test_a_list_that_contains_itself_fails(passed_on):
    loop = []
    loop.append(loop)
    for pair in [(loop, 1), (1, loop)]:
        with pytest.raises(JobError, match="contains itself"):
            passed_on([pair])


def test_a_subclass_reaches_the_reducer_as_itself_or_fails_by_name(kernel):
    def commonest(key, values):
        yield key, next(values).most_common(1)

    assert shuffled([(1, Counter("abb"))], commonest) == [(1, [("b", 2)])]
    with pytest.raises(JobError, match=r"collections\.defaultdict"):
        shuffled([(1, defaultdict(lambda: 0))])


def test_stop_iteration_in_user_code_does_not_end_the_output_early(kernel):
    with pytest.raises(RuntimeError, match="StopIteration"):
        shuffled([(1, 1), (2, 2)], lambda key, values: [(next(values), next(values))])


def test_the_callers_iterators_show_the_failing_record(kernel, tmp_path):
    values = iter([1, 0, 3])
    writer = MapOutputWriter(tmp_path, KeyOrder(), 1)
    with pytest.raises(ZeroDivisionError):
        writer.map_block(lambda key, value: [(key, 1 / value)], iter("abc"), values)
    assert (list(values), writer.pairs) == ([3], 1)


@pytest.mark.parametrize("role", ["reducer", "combiner"])
@pytest.mark.parametrize(
    "first_reading", [sum, any, lambda values: [next(values, 0) for _ in "1234"]]
)
def test_reading_values_twice_raises(kernel, role, first_reading):
    def twice(key, values):
        yield key, (first_reading(values), sum(values))

    with pytest.raises(RuntimeError, match="second pass"):
        shuffled([("a", 1)] * 3, **{role: twice})


def test_values_may_be_read_a_few_at_a_time(kernel):
    def in_parts(key, values):
        yield key, next(values)
        rest = iter(values)
        while part := list(itertools.islice(rest, 2)):
            yield key, part

    assert shuffled([(0, n) for n in range(4)], in_parts) == [(0, 0), (0, [1, 2]), (0, [3])]


@pytest.mark.parametrize("role", ["reducer", "combiner"])
def test_values_kept_past_their_call_raise(kernel, role):
    kept = []
    shuffled([(1, 1), (2, 2)], **{role: lambda key, values: kept.append(values)})
    assert len(kept) == 2
    for values in kept:
        with pytest.raises(RuntimeError, match="ends with the call"):
            list(values)


def test_yielding_the_stream_itself_says_what_to_do(kernel):
    with pytest.raises(JobError, match=r"use list\(values\)"):
        shuffled([(1, 1)], lambda key, values: [(key, values)])


def test_a_combiner_must_keep_its_key(kernel):
    assert shuffled([(1, 5)], combiner=lambda key, values: [(1.0, sum(values))]) == [(1, [5])]
    with pytest.raises(JobError, match="keep its key, but was given str 'a' and yielded str 'A'"):
        shuffled([("a", 1)], combiner=lambda key, values: [(key.upper(), 1)])


def test_a_combiner_may_drop_a_key(kernel):
    def odd_keys(key, values):
        return [(key, sum(values))] if key % 2 else None

    assert shuffled([(1, 1), (2, 1), (1, 1)], combiner=odd_keys) == [(1, [2])]


def test_last_pairs_come_after_the_combiner_has_section(kernel, tmp_path):
    calls = []
    writer = MapOutputWriter(tmp_path, KeyOrder(), 1, None, lambda key, _: calls.append(key))
    writer.add_pairs([("a", 1)])
    output = writer.finish(lambda: [("calls", len(calls))])
    expected = MapOutputWriter(tmp_path / "expected", KeyOrder(), 1)
    expected.add_pairs([("calls", 1)])
    assert (calls, output.digest) == (["a"], expected.finish().digest)


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([2**63 - 1, 1, -1, 1], 2**63),
        ([np.uint8(200)] * 2, 400),
        ([True], 1),
        ([1, 0.5], 1.5),
        ([Decimal("1E+30"), Decimal("0.01"), 1], Decimal("1000000000000000000000000000001.01")),
        ([np.array([200], "uint8")] * 2, np.array([400])),
        ([np.array([2**62])] * 3, np.array([3 * 2**62], object)),
        ([np.array([2**64 - 1], "uint64")] * 2, np.array([2**65 - 2], object)),
        ([np.array([0.5], "float32")] * 2, np.array([1], "float32")),
    ],
)
def test_sum_never_overflows(kernel, values, total):
    result = shuffled([(0, value) for value in values], "sum", combiner="sum")
    assert exactly(result) == exactly([(0, total)])


@pytest.mark.parametrize(
    ("builtin", "values", "message"),
    [
        ("sum", ["1"], "sum adds numbers and numpy arrays, but got str '1'"),
        ("sum", [1, None], "but got NoneType"),
        ("sum", [Decimal(1), 0.5], "sum cannot add float 0.5 to decimal.Decimal"),
        ("sum", [10**400, 0.5], "sum cannot add float"),
        ("sum", [np.ones(1), np.ones(2)], "shapes"),
        ("min", [1, "a"], "min cannot compare str 'a' with int 1"),
        ("max", [{1}, {2}], "max cannot compare set"),
    ],
)
def test_builtins_name_what_they_cannot_take(kernel, builtin, values, message):
    with pytest.raises(JobError, match=message):
        shuffled([(0, value) for value in values], builtin, combiner=builtin)


def test_nan_is_the_greatest_number_wherever_it_comes(kernel):
    for values in itertools.permutations([1.0, math.nan, 2.0]):
        pairs = [(0, value) for value in values]
        assert shuffled(pairs, "min", combiner="min") == [(0, 1.0)]
        assert math.isnan(shuffled(pairs, "max", combiner="max")[0][1])


def test_an_endless_mapper_gives_bounded_blocks(kernel):
    def endless(key, value):
        return ((number, "x" * 1000) for number in itertools.count())

    blocks = collect_blocks(endless, [0], [0], Limits(block_bytes=10_000))
    assert [keys for keys, _ in itertools.islice(blocks, 2)] == [[*range(10)], [*range(10, 20)]]


def test_no_reference_is_leaked(kernel):
    def job():
        for combiner in (None, "max", lambda key, values: [(list(key), max(values))]):
            shuffled([(key, value)] * 3, "identity", combiner=combiner, order=KeyOrder(1))
        collected([(key, value), (key, {text: value})])
        with pytest.raises(JobError):
            shuffled([(key, [value, object()])])

    text = "".join(["some", "text"])
    key, value = (text, 0.5), [text, (text,)]
    before = [sys.getrefcount(item) for item in (text, key, value)]
    job()
    gc.collect()
    assert [sys.getrefcount(item) for item in (text, key, value)] == before
