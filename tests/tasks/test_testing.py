from collections import Counter

import pytest

from mapreduce import task, testing
from mapreduce.errors import JobError


def words(_, line):
    task.count("lines")
    for word in line.split():
        yield word, 1


def add(key, values):
    yield key, sum(values)


@pytest.mark.parametrize("combiner", [None, "sum", add])
@pytest.mark.parametrize("reducer", ["sum", add])
def test_word_count(combiner, reducer):
    result = testing.run(testing.lines("to be\nor not to be"), words, reducer, combiner=combiner)
    assert result.pairs == [("be", 2), ("not", 1), ("or", 1), ("to", 2)]
    assert result.counters == {"lines": 2}


def test_lines_are_what_the_text_format_gives():
    assert testing.lines("é\r\n\nb\x0cc\rd") == [(0, "é"), (4, ""), (5, "b\x0cc"), (9, "d")]


def test_a_map_only_class_with_task_set():
    class Tally:
        def __init__(self):
            self.seen = Counter()

        def __call__(self, key, value):
            self.seen[value] += 1
            yield key, self.seen

        def close(self):
            yield task.params["p"], (task.input_path, task.round, task.previous["n"])

    before = task.params
    result = testing.run(
        [(2, "a"), (1, "a")], Tally, params={"p": "end"}, round=3, previous={"n": 4}
    )
    assert result.pairs == [(2, {"a": 1}), (1, {"a": 2}), ("end", ("input", 3, 4))]
    assert task.params is before


def test_secondary_sort():
    records = [(("u", 1), "old"), (("u", 2), "new"), (("a", 1), "only")]
    result = testing.run(
        records, None, lambda key, values: [(key, list(values))], group_by=1, order=["asc", "desc"]
    )
    assert result.pairs == [(("a",), ["only"]), (("u",), ["new", "old"])]


def test_batches():
    rows = [(None, {"n": n}) for n in range(3)]
    result = testing.run(rows, lambda batch: batch.slice(0, 1), batch_size=2)
    assert result.pairs == [(None, {"n": 0}), (None, {"n": 2})]


def test_no_records():
    assert testing.run([], words, add) == testing.Result([], {})


def test_running_collects_the_counters_of_direct_calls():
    with testing.running() as counters:
        assert list(words(0, "a")) == [("a", 1)]
    assert counters == {"lines": 1}


def test_errors_are_the_codes_own_and_the_rules_are_a_jobs():
    with pytest.raises(ZeroDivisionError):
        testing.run([(0, 0)], lambda key, value: key / value)
    with pytest.raises(JobError, match="unsupported key"):
        testing.run([(0, {})], lambda key, value: [(value, key)])
    with pytest.raises(JobError, match="keep its key"):
        testing.run([(0, 1), (0, 1)], None, add, combiner=lambda key, values: [(1, 1)])
