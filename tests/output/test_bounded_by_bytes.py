"""What a writer holds is bounded by bytes, however the sizes of the rows change."""

import io
import itertools
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce.formats import pairs
from mapreduce.formats.write import row_groups
from mapreduce.formats.write.arrow_output import ArrowFormat
from mapreduce.formats.write.csv_output import CsvFormat
from mapreduce.formats.write.parquet_output import ParquetFormat
from tests.tasks.stage import Stage

LONG = "x" * 1000
SHAPES = {
    "string": (pa.string(), "x", LONG),
    "view": (pa.string_view(), "x", LONG),
    "binary": (pa.large_binary(), b"x", LONG.encode()),
    "numbers": (pa.list_(pa.int64()), [], [1] * 125),
    "lists": (pa.large_list(pa.list_(pa.string())), [None, []], [["x"], None, [LONG]]),
    "fixed list": (pa.list_(pa.string(), 2), ["x", None], ["x", LONG]),
    "struct": (pa.struct({"n": pa.int8(), "s": pa.string()}), {"n": 1}, {"s": LONG}),
    "map": (pa.map_(pa.string(), pa.string()), [], [("k", LONG)]),
    "extension": (pa.json_(), "1", f'"{LONG}"'),
}


def parquet_of(batches, schema):
    form, file = ParquetFormat("", "none", None, omits_columns=False), io.BytesIO()
    form.write(file, batches, schema.serialize().to_pybytes())
    return file.getvalue()


def group_rows(data):
    metadata = pq.read_metadata(io.BytesIO(data))
    return [metadata.row_group(number).num_rows for number in range(metadata.num_row_groups)]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_row_group_ends_with_the_row_that_fills_it(monkeypatch, shape):
    monkeypatch.setattr(row_groups, "_GROUP_BYTES", 10_000)
    kind, small, large = SHAPES[shape]
    batch = pa.record_batch({"c": pa.array([small, None] * 70 + [large] * 100, kind)})
    data = parquet_of([batch], batch.schema)
    first, *others = group_rows(data)
    assert 140 < first < 150 and set(others[:-1]) == {10}
    assert pq.read_table(io.BytesIO(data)).to_pylist() == batch.to_pylist()
    cuts = [0, *sorted(random.Random(0).sample(range(1, 240), 100)), 240]
    pieces = [batch[start:end] for start, end in itertools.pairwise(cuts)]
    assert parquet_of(pieces, batch.schema) == data


def nested(texts):
    lists = pa.ListArray.from_arrays(range(len(texts) + 1), texts)
    return pa.record_batch({"c": texts, "l": lists, "s": pa.StructArray.from_arrays([texts], "c")})


@pytest.mark.parametrize("form", [ParquetFormat, ArrowFormat])
@pytest.mark.parametrize(
    "encoded",
    [
        lambda texts: texts.cast(pa.string_view()),
        lambda texts: texts.dictionary_encode(),
        lambda texts: texts.cast(pa.string_view()).dictionary_encode(),
    ],
    ids=["view", "dictionary", "dictionary of views"],
)
def test_how_a_batch_lays_out_its_values_changes_no_byte(monkeypatch, form, encoded):
    monkeypatch.setattr(row_groups, "_GROUP_BYTES", 2_000_000)
    form = form("", "none", None, omits_columns=False)

    def written(batches):
        chunks, file = [form.encode_batch(batch) for batch in batches], io.BytesIO()
        form.write(file, chunks, form.schema_of(chunks[0]))
        return file.getvalue()

    texts = pa.array(f"{n % 701:020}" if n % 9 else None for n in range(6000))
    starts, plain = range(0, 6000, 500), written([nested(texts)])
    assert written(nested(encoded(texts)).slice(start, 500) for start in starts) == plain
    assert written(nested(encoded(texts.slice(start, 500))) for start in starts) == plain


def test_a_very_large_row_ends_its_group():
    batch = pa.record_batch({"c": ["x"] * 100 + ["x" * 5_000_000] * 3})
    assert group_rows(parquet_of([batch], batch.schema)) == [101, 1, 1]


def test_the_columns_that_rows_lack_count_too(monkeypatch):
    monkeypatch.setattr(row_groups, "_GROUP_BYTES", 8000)
    schema = pa.schema({f"c{number}": pa.int64() for number in range(100)})
    assert group_rows(parquet_of([pa.record_batch({"c0": range(95)})], schema)) == [10] * 9 + [5]


def test_pairs_are_not_held_for_a_frame_that_small_ones_planned(monkeypatch):
    monkeypatch.setattr(pairs, "_HEAVY_FRAME_BYTES", 200_000)
    values = ["x"] * 5000 + ["y" * 50_000] * 100 + ["z"] * 50

    def written(step):
        file, sizes = io.BytesIO(), []
        writer = pairs.PairsWriter(file)
        for start in range(0, len(values), step):
            block = values[start : start + step]
            writer.write([None] * len(block), block)
            sizes.append(file.tell())
        writer.close()
        return file.getvalue(), sizes

    data, sizes = written(1)
    assert all(sizes[5000 + large] > (large - 20) * 50_000 for large in range(100))
    assert written(7)[0] == data == written(len(values))[0]


def test_the_commit_reads_csv_back_in_chunks_of_bounded_size():
    part = io.BufferedReader(io.BytesIO(b"c\n" + (b"x" * 2**20 + b"\n") * 20))
    assert [chunk.rows for chunk in CsvFormat("", "none", None, ",").read_back(part)] == [8, 8, 4]


@pytest.mark.parametrize("faults", [{}, {"maxSkippedRecords": 1}])
def test_wide_rows_are_encoded_many_at_a_time(tmp_path, monkeypatch, faults):
    """Each call costs time for every column, so calls must not grow with the columns too."""
    calls, encode = [], ParquetFormat.encode

    def counted(self, keys, values):
        calls.append(len(keys))
        return encode(self, keys, values)

    monkeypatch.setattr(ParquetFormat, "encode", counted)
    source = "def mapper(k, v): yield None, {f'c{n}': k for n in range(1000)}"
    files = {f"in/{number}": "a\n" * 5 for number in range(60)}
    output, steps = {"path": "out", "format": "parquet"}, [{"mapper": {"function": "mapper"}}]
    Stage(tmp_path, source, files, steps=steps, output=output, faults=faults).map()
    assert sum(calls) == 300 and len(calls) <= 3
