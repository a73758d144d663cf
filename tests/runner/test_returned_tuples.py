"""`return key, value` looks like two pairs when the key and the value have two items each."""

import pytest

from mapreduce.errors import JobError
from tests.shuffle.engine import use_kernel

PAIR = 'return ("a", "b"), (1, 2)'
SUM = {"builtin": "sum"}
F = {"function": "f"}
CLOSING = f"class f:\n def __call__(self, *_): pass\n def close(self): {PAIR}"


@pytest.mark.parametrize("kernel", ["compiled", "portable"])
@pytest.mark.parametrize(
    ("code", "step"),
    [
        (f"def f(key, value): {PAIR}", {"mapper": F}),
        (f"def f(key, value): {PAIR}", {"mapper": F, "reducer": SUM}),
        (f"def f(key, values): {PAIR}", {"reducer": F}),
        ("def f(key, values): return (key, 1), (key, 2)", {"combiner": F, "reducer": SUM}),
        (f"def f(batch): {PAIR}", {"mapper": F | {"batchSize": 2}}),
        (CLOSING, {"mapper": F}),
        (CLOSING, {"reducer": F}),
    ],
)
def test_a_returned_tuple_fails_and_says_to_yield(stage, kernel, code, step):
    with use_kernel(kernel), pytest.raises(JobError, match=r"returned tuple .*yield key, value"):
        stage(code, steps=[step]).run()


@pytest.mark.parametrize(("result", "lines"), [("()", []), ("[('a', 1)]", ["a\t1"])])
def test_results_with_one_meaning_are_taken(stage, result, lines):
    assert stage(f"def mapper(key, value): return {result}").run() == lines
