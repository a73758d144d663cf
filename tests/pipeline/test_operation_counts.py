import time

import pytest

import mapreduce_operator as mr


def is_even(number):
    return number % 2 == 0


def twice(number):
    return [number, number] if number % 4 else iter([number, number])


def is_small(number):
    return number < 10


def counts_of(status):
    steps = status.steps
    return [[(o.name, o.records_in, o.records_out) for o in step.operations] for step in steps]


def chain(source, first=int):
    numbers = source.map(first).filter(is_even).flat_map(twice).filter(is_small)
    return numbers.group_by().count().filter(any).flat_map(list).filter(bool)


def expected(first="int"):
    return [
        [
            (f"map({first})", 100, 100),
            ("filter(is_even)", 100, 50),
            ("flat_map(twice)", 50, 100),
            ("filter(is_small)", 100, 10),
            ("group_by()", 10, 10),
            ("count()", 10, 5),
            ("filter(any)", 5, 5),
            ("flat_map(list)", 5, 10),
            ("filter(bool)", 10, 9),
        ]
    ]


@pytest.fixture
def lines(tmp_path):
    (tmp_path / "in").mkdir()
    for half in (0, 1):
        (tmp_path / f"in/{half}").write_text("".join(f"{50 * half + n}\n" for n in range(50)))
    return mr.read("in", format="text")


def test_each_operation_has_its_records_in_and_out(lines):
    status = chain(lines).write("out")
    assert counts_of(status) == expected()
    assert "test_operation_counts.py, line " in status.steps[0].operations[0].place
    assert not status.counters


def test_the_cache_keeps_the_counts(lines):
    with mr.here(sequential=True, progress=False, cache="cache"):
        first, second = (chain(lines).write(name) for name in ("first", "second"))
    assert second.steps[0].cache.maps_run == 0
    assert counts_of(first) == counts_of(second) == expected()


def test_a_skipped_record_and_its_tries_count_nowhere(lines, tmp_path):
    (tmp_path / "in/bad").write_text("x\n")
    with mr.here(sequential=True, progress=False, faults={"max_skipped_records": 1}):
        status = chain(lines).write("out")
    assert (counts_of(status), status.counters) == (expected(), {})


def test_slices_and_a_failed_attempt_change_no_count(lines, tmp_path):
    flag = tmp_path / "failed"

    def slowly(line):
        time.sleep(0.02)
        if line == "40" and not flag.exists():
            flag.touch()
            raise RuntimeError("once")
        return int(line)

    with mr.here(workers=2, progress=False):
        status = chain(lines, slowly).write("out")
    assert status.steps[0].failed_attempts == 1
    assert (counts_of(status), status.counters) == (expected("slowly"), {})


def test_batches_words_and_joins_are_counted_in_records(lines):
    firsts = lines.map_batches(lambda batch: batch[:1], batch_size=10).filter(lambda n: n != "0")
    words = firsts.flat_map(str.split).group_by().count()
    status = words.join(mr.from_items([("10", 0), ("11", 0)]), on=0).map(str).write("out")
    assert counts_of(status) == [
        [
            ("map_batches(lambda)", 100, 10),
            ("filter(lambda)", 10, 9),
            ("flat_map(split)", 9, 9),
            ("group_by()", 9, 9),
            ("count()", 9, 9),
        ],
        [("join(0)", 11, 1), ("map(str)", 1, 1)],
    ]
