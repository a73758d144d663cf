import subprocess
import sys
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from mapreduce.shuffle import KeyOrder, Limits, MapOutputWriter

TEXT = ["b", "", "é\0", "a" * 20 + "\1", "b", "😀"]
RAW = [text.encode() for text in TEXT]
COLUMNS = [
    TEXT,
    pa.array(TEXT),
    pa.array(["skipped", *TEXT], pa.large_string())[1:],
    pa.array(TEXT).dictionary_encode(),
    pa.array([""] * 6),
    pa.array([*TEXT[:5], None]),
    pa.chunked_array([TEXT[:1], [], TEXT[1:]]),
    pa.array([b"skipped", *RAW])[1:],
    pa.array(RAW, pa.large_binary()),
    pa.array([b"..", b"\0\1", b"ab", b"\xff\0", b"ab", b"cd", b"\1\1"], pa.binary(2))[1:],
    pa.array([0, 1, -1, 2**63 - 1, 2**63 - 1, -(2**63), 1])[1:],
    pa.array([2**64 - 1] * 6, pa.uint64()),
    pa.array([1, 2, 3, -4, 1, 1], pa.int8()),
    pa.array([0.1, -0.0, 0.0, float("nan"), 1.0, 0.1], pa.float32()),
    pa.array([True, False] * 3),
    pa.array([date(2024, 1, 1)] * 6),
    pa.array([Decimal("1.5")] * 6),
    pa.array([[1, 2], [3]] * 3),
]


def listed(column):
    return column if isinstance(column, list) else column.to_pylist()


@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: str(getattr(column, "type", "list")))
@pytest.mark.parametrize(("combiner", "order"), [(None, None), ("max", ["desc"])])
def test_columns_give_the_bytes_that_their_pairs_give(kernel, tmp_path, column, combiner, order):
    def digest(add):
        limits = Limits(spill_bytes=300)
        writer = MapOutputWriter(tmp_path, KeyOrder(None, order), 2, None, combiner, limits=limits)
        add(writer)
        return writer.pairs, writer.finish().digest

    others = pa.chunked_array([[5, 6, 7], [8, 9, 5]])
    for keys, values in [(column, others), (others, column), (column[:0], others[:0])]:
        if values is column and combiner and None in listed(column):
            continue
        pairs = zip(listed(keys), listed(values), strict=True)
        from_columns = digest(lambda writer, k=keys, v=values: writer.add_columns(k, v))
        assert from_columns == digest(lambda writer, pairs=pairs: writer.add_pairs(pairs))


def test_the_shuffle_does_not_import_arrow():
    code = "import sys, mapreduce.shuffle; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
