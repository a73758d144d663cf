"""Every splittable format gives each record exactly once, at any split size and read size."""

import codecs
import csv
import io
import json
import re
from contextlib import contextmanager
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mapreduce.errors import JobError
from mapreduce.formats.pairs import PairsWriter
from mapreduce.formats.read import text_input
from mapreduce.formats.read.piece import OpenPiece
from tests.input.harness import planned

sizes = st.integers(1, 12) | st.integers(1, 200)
endings = st.sampled_from(["\n", "\r\n", "\r"])
boms = st.sampled_from([b"", codecs.BOM_UTF8])


@contextmanager
def reads_of(size):
    """Short reads put every byte at the edge of a chunk."""
    with patch.object(OpenPiece, "read_some", lambda self, most: self.file.read(min(most, size))):
        yield


@pytest.mark.parametrize("compiled", sorted({False, text_input.COMPILED}))
@given(st.text("ab é\u2028\x0b\x85\r\n", max_size=40), boms, sizes, sizes, st.integers(0, 2))
def test_text(folder, compiled, text, bom, split_size, read_size, skip):
    data = text.encode()
    lines = [
        (match.start() and match.start() + len(bom), match[1].decode())
        for match in re.finditer(rb"(?!\Z)([^\r\n]*)(?:\r\n|\r|\n|\Z)", data)
    ][skip:]
    with reads_of(read_size), patch.object(text_input, "COMPILED", compiled):
        plan = planned(folder, "a.txt", bom + data, splitSize=split_size, skipRows=skip)
        assert plan.pairs() == lines
        assert plan.lines() == "".join(f"{line}\n" for _, line in lines).encode()
        assert plan.batch_rows() == [{"key": offset, "value": line} for offset, line in lines]


@given(
    st.lists(st.lists(st.text('aé ,;"\r\n', max_size=5), min_size=2, max_size=2).filter(any)),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(",;\t§"),
    boms,
    sizes,
    sizes,
)
def test_csv_as_python_writes_it(folder, rows, quoting, delimiter, bom, split_size, read_size):
    text = io.StringIO()
    csv.writer(text, quoting=quoting, delimiter=delimiter).writerows([["x", "y\nz"], *rows])
    expected = [{"x": x, "y\nz": y} for x, y in rows]
    with reads_of(read_size):
        data = bom + text.getvalue().encode()
        plan = planned(folder, "a.csv", data, splitSize=split_size, delimiter=delimiter)
        assert plan.values() == expected
        assert plan.batch_rows() == expected


@given(
    st.lists(st.lists(st.text('aé ,;|"\r\n', max_size=5), min_size=2, max_size=2).filter(any)),
    st.sampled_from([",", ";", "\t", "|", ", ", "; "]),
    sizes,
    sizes,
)
def test_csv_with_no_stated_delimiter(folder, rows, separator, split_size, read_size):
    def written(field):
        is_plain = not re.search(f'^ |["\r\n{separator[0]}]', field)
        return field if is_plain else '"{}"'.format(field.replace('"', '""'))

    text = "".join(separator.join(map(written, row)) + "\n" for row in [["x", "y,\n;z"], *rows])
    with reads_of(read_size):
        plan = planned(folder, "a.csv", text.encode(), splitSize=split_size)
        assert plan.values() == plan.batch_rows() == [{"x": x, "y,\n;z": y} for x, y in rows]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(["a", "a,b\n", ",", '"', '""', "\n", "\r\n", '"q"'])), sizes, sizes)
def test_csv_with_stray_quotes_reads_as_in_python(folder, parts, split_size, read_size):
    body = "".join(parts) + "\nend,end\n"
    rows = list(csv.reader(io.StringIO(body, newline="")))
    expected = [{"x": row[0], "y": row[1]} for row in rows if len(row) == 2 and any(row)]
    try:
        with reads_of(read_size):
            plan = planned(
                folder, "a.csv", f"x,y\n{body}".encode(), splitSize=split_size, skipRows=0
            )
            values, _ = plan.skipping()
            assert plan.batch_rows(on_bad=lambda *_: None) == values
    except JobError as error:
        assert re.search("quote is (not closed|probably missing)", str(error))
        assume(False)
    assert [row for row in values if any(row.values())] == expected


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab"), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=50)
@given(st.lists(json_values, max_size=6), endings, boms, sizes, sizes)
def test_jsonl(folder, values, ending, bom, split_size, read_size):
    data = bom + ending.join(json.dumps(value, ensure_ascii=False) for value in values).encode()
    with reads_of(read_size):
        assert repr(planned(folder, "a.jsonl", data, splitSize=split_size).values()) == repr(values)


@settings(max_examples=50)
@given(st.lists(st.binary(min_size=5, max_size=5)), st.integers(0, 5), sizes)
def test_fixed(folder, records, key_size, split_size):
    options = {"format": "fixed", "recordSize": 5, "keySize": key_size, "splitSize": split_size}
    plan = planned(folder, "a.bin", b"".join(records), **options)
    expected = [(record[:key_size], record[key_size:]) for record in records]
    assert plan.pairs() == expected
    assert [(row["key"], row["value"]) for row in plan.batch_rows()] == expected


@settings(max_examples=30)
@given(st.integers(0, 30), st.integers(1, 10), st.integers(1, 1500))
def test_parquet(folder, count, group_rows, split_size):
    table = pa.table({"n": pa.array(range(count), pa.int64())})
    data = io.BytesIO()
    pq.write_table(table, data, row_group_size=group_rows)
    plan = planned(folder, "a.parquet", data.getvalue(), splitSize=split_size)
    assert plan.values() == plan.batch_rows() == table.to_pylist()


@settings(max_examples=30)
@given(st.integers(0, 700), st.integers(1, 1500))
def test_pairs(folder, count, split_size):
    data = io.BytesIO()
    writer = PairsWriter(data)
    writer.write(range(count), ["v"] * count)
    writer.close()
    plan = planned(folder, "a.pairs", data.getvalue(), splitSize=split_size)
    assert plan.pairs() == [(number, "v") for number in range(count)]
