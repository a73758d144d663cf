"""What the loops tell a task about a block: where each pair came from, and what it weighs."""

from datetime import date

import numpy as np
import pytest

from mapreduce import values
from mapreduce.shuffle import loops, weigh
from mapreduce.shuffle.portable.blocks import Blocks


@pytest.mark.parametrize("blocks_of", [loops.Blocks, Blocks])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda key, items: [(key, item) for item in items], [0, 0, 0, 2, 3, 3]),
        ("identity", [0, 0, 0, 2, 3, 3]),
        ("sum", [0, 1, 2, 3]),
    ],
)
def test_each_pair_knows_its_call(blocks_of, function, expected):
    blocks = blocks_of(function, range(4), map(iter, [[1, 2, 3], [], [4], [5, 6]]), 100)
    origins = [(keys, list(memoryview(blocks.origins()).cast("q"))) for keys, _ in blocks]
    assert all(keys == calls for keys, calls in origins)
    assert [call for _, calls in origins for call in calls] == expected


@pytest.mark.parametrize("check", [loops.is_list_of_scalars, values.is_list_of_scalars])
def test_a_list_of_scalars_has_no_container_and_no_subclass(check):
    assert check([]) and check(["a", b"a", 1, 1.5, True, None, date.min])
    assert not any(map(check, ["a", ("a",), ["a", ["b"]], ["a", np.str_("b")], iter([]), None]))


def test_compiled_weights_are_pythons():
    value = [None, 2**63, 2**200, "é", b"ab", {"a": (1.5, {date.min})}, np.zeros(9), [[]]]
    assert weigh(value) == values.weigh(value)
