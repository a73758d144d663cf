"""What a reader gives, a function can yield, a shuffle and a step carry, and Parquet writes."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.soak import soak
from tests.tasks.arrow_tables import random_table

CODE = """
import numpy as np
import pyarrow.compute as pc

def rows(key, row):
    yield key, row

def by_id(_, row):
    yield row["id"], row

def batches(batch):
    yield batch

def keyed_batches(batch):
    yield batch.append_column("key", batch["id"])

def unkeyed(key, rows):
    return [(None, row) for row in rows]

def without_key(batch):
    yield batch.drop_columns("key")

def embedding(_, row):
    yield row["id"], row["embedding"]

def arrays(_, row):
    yield row["id"], np.array(row["embedding"], "float32")

def changed(_, row):
    if row["id"] == 3:
        row.update(n=2**40, x=0.1, embedding=[1.0], tags={"a": 1, "b": "text"})
    row["point"]["new"] = 1
    yield None, row | {"id": float(row["id"])}

def nothing(batch):
    yield batch.slice(0, 0)

def wider(batch):
    yield batch.append_column("twice", pc.multiply(batch["id"], batch["id"]))

def halves(batch):
    yield batch.set_column(2, "x", batch["x"].cast("float16")).append_column("key", batch["id"])

def folder(key, value):
    return "a"
"""


def mapper(name, rows=None):
    return {"mapper": {"function": name} | ({"batchSize": rows} if rows else {})}


IDENTITY = {"reducer": {"builtin": "identity"}, "partitions": 2}
UNKEYED = {"reducer": {"function": "unkeyed"}, "partitions": 3}
ROUTES = {
    "rows": [mapper("rows")],
    "batches": [mapper("batches", 5)],
    "rows, shuffled": [mapper("by_id") | UNKEYED],
    "batches, shuffled": [mapper("keyed_batches", 5) | UNKEYED],
    "rows, then batches": [mapper("rows"), mapper("batches", 5)],
    "batches, then rows": [mapper("batches", 5), mapper("rows")],
    "all of them": [
        mapper("by_id") | UNKEYED,
        mapper("keyed_batches", 5) | IDENTITY,
        mapper("without_key", 4),
        mapper("rows"),
    ],
}


def through(jobs, table, steps, split_size="1Mi", group=2, processes=0, **output):
    """The parts, joined. They must agree on their types."""
    (jobs.folder / "in").mkdir(exist_ok=True)
    pq.write_table(table, jobs.folder / "in/a.parquet", row_group_size=group)
    result = jobs.run(
        CODE,
        inputs=[{"path": "in", "splitSize": split_size}],
        steps=steps,
        processes=processes,
        output={"format": "parquet", "ifExists": "replace", **output},
    ).succeeded()
    return pa.concat_tables(pq.ParquetFile(result.output / name).read() for name in result.parts)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.soak) for n in range(1, 9))]
)
@pytest.mark.parametrize("route", [soak(name) if "," in name else name for name in ROUTES])
def test_random_tables_come_out_as_they_went_in(jobs, route, seed):
    seed = f"{route} {seed}"
    table = random_table(seed)
    for split_size in (random.Random(seed).randint(1, 15_000), "1Mi"):
        written = through(jobs, table, ROUTES[route], split_size, group=4)
        written = written.take(np.argsort(written["id"].to_numpy()))
        assert written.schema.names == table.schema.names
        for name in table.schema.names:
            assert written[name].type == table[name].type
            assert written[name].equals(table[name]), table[name].type


@pytest.mark.parametrize("steps", [[{}], ROUTES["rows"], ROUTES["all of them"]])
def test_arrow_files_keep_their_types_too(jobs, steps):
    table = random_table("arrow")
    with pa.ipc.new_file(jobs.folder / "a.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=4)
    inputs = [{"path": "a.arrow", "splitSize": 30_000}]
    result = jobs.run(CODE, inputs=inputs, steps=steps, output={"format": "arrow"}).succeeded()
    written = pa.concat_tables(pa.ipc.open_file(part).read_all() for part in result.parts.values())
    assert written.take(np.argsort(written["id"].to_numpy())).equals(table)


VECTOR = pa.list_(pa.float32(), 2)
TABLE = pa.table(
    {
        "id": pa.array(range(4), pa.int32()),
        "n": pa.array([1, None, 3, 4], pa.int8()),
        "x": pa.array([0.1] * 4, pa.float32()),
        "embedding": pa.array([[0.1, 0.2]] * 4, VECTOR),
        "tags": pa.array([{"b": 1}] * 2 + [{}] * 2, pa.map_(pa.string(), pa.int8())),
        "point": pa.array([{"x": 1}] * 4, pa.struct({"x": pa.uint8()})),
    }
)


@pytest.mark.parametrize("function", ["embedding", "arrays"])
@pytest.mark.parametrize("later", [[], [mapper("batches", 3)]])
def test_an_embedding_keeps_its_type_under_another_name(jobs, function, later):
    written = through(jobs, TABLE, [mapper(function) | IDENTITY, *later], 1)
    assert written.schema == pa.schema({"key": pa.int64(), "value": VECTOR})
    assert written["value"].equals(TABLE["embedding"])


def test_one_value_that_does_not_fit_gives_its_column_the_plain_type_at_any_split_size(jobs):
    table = TABLE.set_column(4, "tags", pa.array([{"a": 1}, None, {}, {}], TABLE["tags"].type))
    together, apart = (through(jobs, table, [mapper("changed")], size) for size in ("1Mi", 1))
    assert together == apart
    assert together.schema == pa.schema(
        {
            "id": pa.float64(),
            "n": pa.int64(),
            "x": pa.float64(),
            "embedding": pa.list_(pa.float64()),
            "tags": pa.struct({"a": pa.int64(), "b": pa.string()}),
            "point": pa.struct({"x": pa.uint8(), "new": pa.int64()}),
        }
    )
    assert together["x"].to_pylist() == [float(np.float32(0.1))] * 3 + [0.1]


def test_a_map_with_a_key_for_each_row_stays_a_map(jobs):
    maps = pa.array([{f"k{n}": n} for n in range(8000)], pa.map_(pa.string(), pa.int32()))
    table = pa.table({"m": maps})
    assert through(jobs, table, [mapper("rows")], group=8000) == table


@pytest.mark.parametrize("shuffle", [{}, IDENTITY | {"partitions": 1}])
@pytest.mark.parametrize("names", [["url", "key"], ["key"], ["value"], ["key", "value", "url"]])
def test_the_next_step_gets_the_batch_that_was_yielded(jobs, names, shuffle):
    table = pa.table({name: ["1", "2"] for name in names})
    assert through(jobs, table, [mapper("batches", 9) | shuffle, mapper("batches", 9)]) == table


@pytest.mark.parametrize("shuffle", [{}, IDENTITY])
def test_a_batch_with_no_rows_keeps_its_columns(jobs, shuffle):
    first = mapper("nothing", 9) | shuffle
    assert through(jobs, TABLE, [first]) == TABLE.slice(0, 0)
    written = through(jobs, TABLE, [first, mapper("wider", 9)])
    assert written.schema == TABLE.schema.append(pa.field("twice", pa.int32()))
    assert through(jobs, TABLE, [first, mapper("embedding")]).schema.names == ["key", "value"]


def test_batches_keep_their_types_in_subfolders(jobs):
    written = through(jobs, TABLE, [mapper("wider", 9)], folder={"function": "folder"})
    assert written.schema == TABLE.schema.append(pa.field("twice", pa.int32()))


def test_every_reducer_on_every_worker_learns_the_types_of_yielded_batches(jobs):
    steps = [mapper("halves", 1) | UNKEYED]
    written = through(jobs, TABLE, steps, 1, group=1, processes=2)
    assert written.num_rows == 4 and written["x"].type == pa.float16()


@pytest.mark.parametrize("route", ["rows", "all of them"])
def test_other_layouts_keep_their_values_and_widths(jobs, route):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((4, 2, 2), "float32"))
    plain = TABLE.select(["id"]).append_column("tensor", tensors)
    table = plain
    for name, values, kind, layout in [
        ("category", ["a", "b"], pa.string(), pa.dictionary(pa.int8(), pa.string())),
        ("text", ["a" * 20, None], pa.string(), pa.string_view()),
        ("list", [[1], None], pa.list_(pa.int8()), pa.list_view(pa.int8())),
    ]:
        table = table.append_column(name, pa.array(values * 2, layout))
        plain = plain.append_column(name, pa.array(values * 2, kind))
    written = through(jobs, table, ROUTES[route], 1)
    assert written.take(np.argsort(written["id"].to_numpy())) == plain


def test_a_known_struct_stays_one_however_wide(jobs):
    table = pa.table({"s": [{f"f{n}": n or "text" for n in range(1001)}] * 2})
    assert through(jobs, table, [mapper("rows")], "200Ki", group=1) == table


def test_a_command_reads_nanoseconds(jobs):
    (jobs.folder / "in").mkdir()
    pq.write_table(pa.table({"at": pa.array([1], "timestamp[ns]")}), jobs.folder / "in/a.parquet")
    result = jobs.run(steps=[{"mapper": {"command": "cat"}}]).succeeded()
    assert result.lines == ['{"at":"1970-01-01T00:00:00.000000001"}\t']
