"""Range sampling hands its calls to the map tasks, however quick they are."""

import gzip
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.slices.costly import calls, costly

NAMES = [f"{n * 7919 % 3000:04d}" for n in range(3000)]
ROWS = [{"name": name, "rest": {"name": "x" * 20}} for name in NAMES]
CODE = """
    CALLS = os.open(FOLDER + "/calls", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def mapper(_, record):
        name = record[:4] if isinstance(record, str) else record.pop("name")
        os.write(CALLS, f"0 {name}\\n".encode())
        if name == "oops":
            raise ValueError(name)
        task.count("mapped")
        yield KEY, (name, os.path.basename(task.input_path))

    def reducer(_, values):
        yield from values
    """


def lines(names):
    return "".join(f"{name}{' ' * 20}\n" for name in names).encode()


def parquet():
    pq.write_table(pa.Table.from_pylist(ROWS), file := io.BytesIO(), row_group_size=400)
    return file.getvalue()


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for n in range(3):
            archive.writestr(f"{n}.txt", lines(NAMES[n::3]))
    return file.getvalue()


FILES = {
    "a.txt": lambda: lines(NAMES),
    "a.txt.gz": lambda: gzip.compress(lines(NAMES)),
    "a.csv": lambda: b"name,rest\n" + "".join(f"{name},{'x' * 20}\n" for name in NAMES).encode(),
    "a.jsonl": lambda: "".join(json.dumps(row) + "\n" for row in ROWS),
    "a.json": lambda: json.dumps(ROWS),
    "a.parquet": parquet,
    "a.zip": zipped,
}


def sort(jobs, key="name", mapper=None, **spec):
    step = {
        "mapper": {"function": "mapper"} | (mapper or {}),
        "reducer": {"function": "reducer"},
        "partitioner": {"builtin": "range"},
        "partitions": 2,
    }
    inputs = [{"path": "in", "splitSize": "40000"}]
    return jobs.run(costly(jobs, CODE.replace("KEY", key)), steps=[step], inputs=inputs, **spec)


def assert_mapped_once(jobs, result):
    assert sorted(line[:4] for line in result.succeeded().lines) == sorted(NAMES)
    assert result.status.counters == {"mapped": len(NAMES)}
    assert {name: times for name, times in calls(jobs).items() if times > 1} == {}


@pytest.mark.parametrize("name", FILES)
def test_a_quick_mapper_gets_each_record_once(jobs, name):
    jobs.write({f"in/{name}": FILES[name]()})
    result = sort(jobs)
    assert_mapped_once(jobs, result)
    paths = [f"{n % 3}.txt" if name == "a.zip" else name for n in range(len(NAMES))]
    assert result.lines == sorted(map("\t".join, zip(NAMES, paths, strict=True)))


@pytest.mark.parametrize(
    "job",
    [
        {"cache": {"path": "cache"}},
        {"faults": {"maxSkippedRecords": 1}},
        {"mapper": {"concurrency": 2}},
        {"key": "0"},
    ],
    ids=["cache", "skipping", "threads", "one key"],
)
def test_so_it_does_in_many_files_whatever_the_settings(jobs, job):
    jobs.write({f"in/{n}": lines(NAMES[n::5]) for n in range(5)})
    assert_mapped_once(jobs, sort(jobs, **job))


def test_a_record_that_changed_in_its_place_is_mapped_again(jobs):
    jobs.write({"in/a": lines(["oops", "0001", "0002"])})
    sort(jobs).failed("ValueError: oops", "line")
    jobs.write({"in/a": lines(["0000", "0003", "0002"])})
    assert sort(jobs).succeeded().lines == ["0000\ta", "0002\ta", "0003\ta"]
