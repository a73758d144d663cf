"""Values that state their own types, with none known from an input."""

import io
import pickle
import subprocess
import sys
from datetime import UTC, datetime, time, timedelta
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce import testing
from mapreduce.arrow.buffers import TYPES, from_values
from mapreduce.arrow.to_python import to_python
from mapreduce.errors import JobError
from mapreduce.formats.write.jsonl_output import to_json
from mapreduce.formats.write.parquet_output import ParquetFormat
from mapreduce.nanoseconds import with_nanoseconds

FINE = pd.Timestamp("2025-03-01 00:00:00.123456789")
WIDE = [{f"k{number:04}": number} for number in range(1001)]


def column(values):
    """As a function's pairs reach the output."""
    return testing.run((None, {"c": value}) for value in values).pairs


def written(disk_job, *parts, **output):
    files = disk_job(format="parquet", ifExists="replace", **output).run(*map(column, parts))
    return pa.concat_tables(pq.read_table(io.BytesIO(data)) for data in files.values())["c"]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([{}, {"a": 1}], pa.struct({"a": pa.int64()}), [{"a": None}, {"a": 1}]),
        ([{}, None, {}], pa.map_(pa.string(), pa.string()), None),
        ([[{"a": {}}], []], pa.list_(pa.struct({"a": pa.map_(pa.string(), pa.string())})), None),
        ([{}, {1: "a"}, {2: None}], pa.map_(pa.int64(), pa.string()), None),
        ([7, 2**64 - 5], pa.uint64(), None),
        ([[7], [2**64 - 5]], pa.list_(pa.uint64()), None),
        ([time(0), time(1, 2, 3, 4)], pa.time64("us"), None),
        ([timedelta(0), timedelta(-1, 2, 3)], pa.duration("us"), None),
        ([UUID(int=0), None, UUID(int=7)], pa.uuid(), None),
        ([datetime(2025, 1, 1), FINE], pa.timestamp("ns"), None),
        ([FINE.tz_localize("Asia/Baku"), FINE.tz_localize(UTC)], pa.timestamp("ns", "UTC"), None),
        ([FINE.to_datetime64(), pd.NaT], pa.timestamp("ns"), [FINE, None]),
        ([pd.Timedelta(-1), pd.NA], pa.duration("ns"), [pd.Timedelta(-1), None]),
        ([np.ones(1, "f4"), []], pa.list_(pa.float32()), [[1], []]),
        ([np.ones((1, 2), "f4"), None], pa.list_(pa.list_(pa.float32())), [[[1, 1]], None]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_type_does_not_depend_on_splitting(disk_job, values, kind, expected):
    for parts in ([values], [[value] for value in values]):
        array = written(disk_job, *parts)
        assert array.type == kind
        assert to_python(array.combine_chunks()) == (expected or values)


def test_dicts_with_very_many_keys_are_a_map_however_they_are_split(disk_job):
    values = [{"z": 1, "a": 2, "none": None}, *WIDE]
    together, apart = written(disk_job, values), written(disk_job, values[:600], values[600:])
    assert pa.types.is_map(together.type) and together.equals(apart)
    assert together.to_pylist() == [[("a", 2), ("z", 1)], *(list(row.items()) for row in WIDE)]


@pytest.mark.parametrize("values", [[-1, 2**64 - 5], [{1: 1}, {"a": 1}], [{None: 1}, {}]], ids=str)
@pytest.mark.parametrize("cut", [0, 1])
def test_what_no_type_holds_is_refused_however_it_is_split(disk_job, values, cut):
    with pytest.raises(JobError, match="column 'c'"):
        written(disk_job, values[:cut], values[cut:])


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("timestamp[ns]", FINE, pa.timestamp("ns")),
        ("fixed_size_list<float32>[2]", [0.5, 1], pa.list_(pa.float32(), 2)),
        ("fixed_size_list<item: float>[2]", [0.5, 1], pa.list_(pa.float32(), 2)),
        ("map<int8, uuid>", {1: UUID(int=1)}, pa.map_(pa.int8(), pa.uuid())),
    ],
)
def test_a_declared_type_holds_its_value(disk_job, name, value, kind):
    array = written(disk_job, [value, None], schema=[{"name": "c", "type": name}])
    assert array.type == kind and to_python(array.combine_chunks()) == [value, None]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("timestamp[us]", FINE),
        ("fixed_size_list<float32>[2]", [1.0]),
        ("list<float32>", [1e300]),
        ("time64[us]", time(1, tzinfo=UTC)),
    ],
)
def test_a_declared_type_cuts_no_value_short(disk_job, name, value):
    with pytest.raises(JobError, match="column 'c'"):
        written(disk_job, [value], schema=[{"name": "c", "type": name}])


def test_json_holds_nulls_and_nanoseconds(disk_job):
    values = [pd.NaT, pd.NA, FINE.to_datetime64(), with_nanoseconds(time(1), 5), pd.Timedelta(-1)]
    files = disk_job(format="jsonl").run(column([[*values, timedelta(1), UUID(int=1)]]))
    assert list(files.values()) == [
        b'{"c":[null,null,"2025-03-01T00:00:00.123456789","01:00:00.000000005",'
        b'"-PT0.000000001S","P1D","00000000-0000-0000-0000-000000000001"]}\n'
    ]


def test_pandas_nulls_reach_a_reducer_as_none():
    pairs = [(pd.NaT, pd.NaT), (pd.NA, [pd.NA])]
    assert testing.run(pairs, None, lambda key, values: [(key, repr([*values]))]).pairs == [
        (None, "[None, [None]]")
    ]


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_times_timedeltas_and_uuids_are_keys(order):
    keys = [time(0), with_nanoseconds(time(0), 1), time(23), time(1, tzinfo=UTC), timedelta.min]
    keys += [with_nanoseconds(timedelta(0), 1), timedelta.max, UUID(int=1), UUID(int=2**127)]
    pairs = testing.run([(key, 1) for key in keys[::-1] * 2], None, "sum", order=[order]).pairs
    assert pairs == [(key, 2) for key in (keys if order == "asc" else keys[::-1])]


@pytest.mark.parametrize("whole", [datetime(2025, 3, 1, tzinfo=UTC), time(1), timedelta(1)])
def test_nanoseconds_count_in_comparisons_and_copies(whole):
    one, two = (with_nanoseconds(whole, count) for count in (1, 2))
    assert whole < one < two and whole != one and len({whole, one, two}) == 3
    assert pickle.loads(pickle.dumps(one)) == one
    assert ".000000001" in str(one)


def test_json_holds_an_array_of_times_as_times():
    times = np.array([["2020-01-01T00:00:00.000000001", "NaT"]], "datetime64[ns]")
    assert to_json(times) == b'[["2020-01-01T00:00:00.000000001",null]]'
    assert to_json([np.array([10**9], "timedelta64[ns]"), np.nan]) == b'[["PT1S"],NaN]'


@pytest.mark.parametrize(
    "values",
    [
        [True, False, True],
        [0, -(2**63), 2**63 - 1],
        [1.5, -0.0, float("inf")],
        ["plain", "", "a\0b"],
        ["plain", "", "é山🙂"],
        [b"", b"\xff\0", b"b"],
    ],
    ids=repr,
)
def test_arrays_that_are_laid_out_by_hand_are_arrows_own(values):
    kind = type(values[0])
    for column in (values, [None, *values * 3, None], [None], []):
        (made := from_values(kind, column)).validate(full=True)
        assert made.equals(pa.array(column, TYPES[kind]))


def test_writing_common_values_does_not_import_pandas():
    script = """
import io, sys, numpy
from mapreduce.formats.write.parquet_output import ParquetFormat
form = ParquetFormat(".parquet", "snappy", None, omits_columns=False)
row = {"a": 1, "b": "é", "c": [1.5], "d": {"e": True}, "f": b"", "g": numpy.ones(2, "float32")}
chunk = form.encode([None, None], [row, {}])
form.write(io.BytesIO(), [chunk], form.unify([form.schema_of(chunk)]))
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_sparse_rows_give_the_columns_that_full_ones_would():
    values = [1, 2.5, "text", None, [1], {"a": b""}]
    sparse = [{f"k{n % 60}": values[n % 6]} for n in range(120)]
    full = [dict.fromkeys(f"k{n}" for n in range(60)) | row for row in sparse]
    form = ParquetFormat(".parquet", "snappy", None, omits_columns=False)
    assert form.encode([None] * 120, sparse).equals(form.encode([None] * 120, full))
