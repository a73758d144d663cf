from datetime import UTC, datetime

import pyarrow as pa
import pytest

from mapreduce import testing
from mapreduce.errors import JobError
from tests.input.harness import Planned, planned


def test_batches_are_full_and_come_from_one_file(tmp_path):
    (tmp_path / "a").write_bytes((b"x" * 99 + b"\n") * 25_000)
    (tmp_path / "b").write_bytes(b"y\n")
    (reader,) = Planned(tmp_path, "*", splitSize="10Mi").readers()
    seen = []
    for path, batch in reader.batches(12_000):
        batch.validate(full=True)
        assert batch.schema == pa.schema({"key": pa.int64(), "value": pa.string()})
        seen.append((path, batch.num_rows, reader.batch_position(batch.num_rows - 1)))
    assert seen == [
        ("a", 12_000, "offset 1199900"),
        ("a", 12_000, "offset 2399900"),
        ("a", 1000, "offset 2499900"),
        ("b", 1, "offset 0"),
    ]
    assert reader.bytes_done == reader.bytes_total == 2_500_002


def test_json_objects_become_columns_and_text_stays_text(tmp_path):
    plan = planned(tmp_path, "a.jsonl", b'{"day": "2004-12-06", "n": 1}\n{"n": 2.5, "new": [1]}\n')
    assert plan.batch_rows() == [
        {"day": "2004-12-06", "n": 1.0, "new": None},
        {"day": None, "n": 2.5, "new": [1]},
    ]


def test_other_json_values_become_key_and_value(tmp_path):
    assert planned(tmp_path, "a.jsonl", b"[1]\n").batch_rows() == [{"key": None, "value": [1]}]


@pytest.mark.parametrize("other", ['"1"', "true", str(2**53 + 1)])
def test_values_that_one_column_would_change_are_refused(tmp_path, other):
    plan = planned(tmp_path, "a.jsonl", f'{{"n": 1.5}}\n{{"n": {other}}}\n'.encode())
    with pytest.raises(JobError, match=r"a\.jsonl, from offset 0: 'n' does not fit .* batchSize"):
        plan.batches()


@pytest.mark.parametrize("value", [r'"a\ud83d"', str(2**70), '[1, "a"]'])
@pytest.mark.parametrize("size", [1, 10_000])
def test_a_line_that_no_batch_can_hold_is_a_bad_record(tmp_path, value, size):
    data = f'{{"n": "a"}}\n{{"n": {value}}}\n{{"n": "b"}}\n'.encode()
    plan, bad = planned(tmp_path, "a.jsonl", data, splitSize=size), []
    with pytest.raises(JobError, match=r"a\.jsonl, offset 11: 'n' does not fit .* batchSize"):
        plan.batches()
    assert plan.batch_rows(on_bad=lambda *fault: bad.append(fault)) == [{"n": "a"}, {"n": "b"}]
    assert [(position, text) for _, position, _, text in bad] == [
        ("offset 11", f'{{"n": {value}}}')
    ]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (b'{"x": 2, "s": "2004-12-06"}', {"x": 2.0, "s": "2004-12-06"}),
        (b'{"x": 9007199254740993}', {"x": 2**53 + 1}),
        (b'{"s": 1}', {"s": 1}),
        (b'{"new": 1}', {"new": 1}),
        (b"null", {"key": None, "value": None}),
        (b'{"s": "\xff"}', None),
        (b"{} {}", None),
    ],
)
def test_later_json_lines_need_not_fit_the_first_ones_columns(tmp_path, line, expected):
    first = b'{"x": 0.5, "s": "%s"}\n' % (b"a" * 2**20)
    plan = planned(tmp_path, "a.jsonl", first + line, splitSize="2Mi")
    bad = []
    rows = plan.batch_rows(on_bad=lambda path, position, *_: bad.append(position))[1:]
    assert (rows, bad) == (([expected], []) if expected else ([], [f"offset {len(first)}"]))


@pytest.mark.parametrize(
    "values",
    [
        [{"x": 1.5}, None, {"x": True}],
        [[1.5], [], [True]],
        [[{"x": "text"}], [{"x": b"bytes"}]],
        [datetime(2024, 1, 2, tzinfo=UTC), datetime(2024, 1, 2)],
    ],
    ids=repr,
)
def test_arrow_may_not_blend_nested_values_or_times(values):
    with pytest.raises(JobError, match=r"'value' does not fit one Arrow column .it mixes"):
        testing.run(enumerate(values), lambda batch: batch, batch_size=10)
