"""A job whose output folder already holds something, or lies in or around another job's."""

import io
import os
import re
from datetime import datetime

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce.errors import JobError
from mapreduce.storage.commit.by_rename import RenameCommitter
from mapreduce.storage.file_system import FileStore
from tests.output.jobs import DiskFolder, Job
from tests.support.soak import soak

A, X = [("a", 1)], [("x", 1)]
BY_KEY = {"sort_into": lambda key, _: key}
DAILY = {"sort_into": lambda _, row: f"day={row['day']}", "ifExists": "replaceFolders"}


def refused(job, parts, message):
    """In planning or at the commit, and with nothing changed."""
    before = job.folder.read()
    with pytest.raises(JobError, match=message):
        job.run(*parts)
    job.abandon()
    assert job.folder.read() == before


def below(folder, name):
    return DiskFolder(folder.root / name) if isinstance(folder, DiskFolder) else folder / name


def rows(*dicts):
    return [(None, row) for row in dicts]


def test_a_second_run_with_folders_is_advised_to_replace_only_its_own(job):
    job(**BY_KEY).run([(day, 1) for day in "abcde"], A)
    removed = r"replace would remove every part there \(6\), in every subfolder: a, b, c and 2 more"
    refused(job(**BY_KEY), [X], f"set output.ifExists to replaceFolders, .*{removed}")
    refused(job(), [X], rf"set output.ifExists to replace\. {removed}")


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("part-0.parquet", {"format": "parquet"}),
        ("day=1/8f3a-0.parquet", {"format": "parquet", "compression": "zstd"}),
        ("data_0.csv.gz", {"format": "csv"}),
        ("part.0.parquet", {}),
    ],
)
def test_replace_refuses_another_programs_part_before_any_task(job, folder, name, output):
    folder.write({name: b"theirs", "part-00000": b"old", "_SUCCESS": b""})
    before = folder.read()
    with pytest.raises(JobError, match=f"{name} would stay beside the new parts"):
        job(ifExists="replace", **output).take_output()
    assert folder.read() == before


def test_replace_folders_refuses_such_a_part_only_where_it_writes(job, folder):
    folder.write({"a/part-0.jsonl": b"1\n"})
    options = {"ifExists": "replaceFolders", "format": "jsonl", **BY_KEY}
    refused(job(**options), [A], "a/part-0.jsonl would stay")
    assert list(job(**options).run(X)) == ["a/part-0.jsonl", "x/part-00000.jsonl"]


@pytest.mark.parametrize(
    ("row", "output", "message"),
    [
        ({"n": 1.5}, {}, "'n' is double in the new parts and int64 in day=a/part-00000.parquet"),
        ({"n": "1"}, {}, "'n' is string in the new parts and int64"),
        ({"n": 1, "more": 1}, {}, "'more' is int64 in the new parts and absent"),
        ({"n": 1}, {"day": "string", "n": "double"}, "'n' is double"),
        ({}, {"day": "string"}, "'n' is absent in the new parts and int64"),
    ],
)
def test_replace_folders_refuses_other_columns_than_it_keeps(job, row, output, message):
    job(format="parquet", **DAILY).run(rows({"day": "a", "n": 1}, {"day": "b", "n": 2}))
    schema = [{"name": name, "type": kind} for name, kind in output.items()] or None
    refused(job(format="parquet", schema=schema, **DAILY), [rows({"day": "b"} | row)], message)


@pytest.mark.parametrize(("old", "new"), [("csv", "parquet"), ("parquet", "jsonl")])
def test_replace_folders_changes_the_format_of_all_or_none(disk_job, old, new):
    both = rows({"day": "a", "n": 1}, {"day": "b", "n": 2})
    disk_job(format=old, **DAILY).run(both)
    refused(disk_job(format=new, **DAILY), [both[1:]], f"day=a/part-00000.{old}, .* another format")
    files = disk_job(format=new, **DAILY).run(both)
    assert list(files) == [f"day={day}/part-00000.{new}" for day in "ab"]


def test_new_folders_take_the_types_and_columns_of_the_kept_ones(disk_job, disk):
    first = {"day": "b", "n": 1.5, "m": 7, "tags": ["t"]}
    disk_job(format="parquet", **DAILY).run(rows(first))
    files = disk_job(format="parquet", **DAILY).run(rows({"m": None, "n": 2, "day": "a"}))
    assert len({pq.read_schema(io.BytesIO(part)).remove_metadata() for part in files.values()}) == 1
    assert list(pd.read_parquet(disk.path)["n"]) == [2, 1.5]


def test_every_folder_may_change_its_type_at_once(disk_job, disk):
    for value in (1, "one"):
        disk_job(format="parquet", **DAILY).run(rows(*({"day": d, "n": value} for d in "ab")))
    assert list(pd.read_parquet(disk.path)["n"]) == ["one", "one"]


def test_folders_that_another_program_wrote_may_be_added_to(disk_job, disk):
    kinds = {"s": pa.large_string(), "l": pa.large_list(pa.int64()), "t": pa.timestamp("s")}
    row = {"day": "a", "s": "x", "l": [1], "t": datetime(2025, 3, 1)}
    table = pa.Table.from_pylist([row], pa.schema({"day": pa.string()} | kinds))
    pq.write_to_dataset(table, disk.path, ["day"])
    types = {"day": "string", "s": "string", "l": "list<int64>", "t": "timestamp[s]"}
    schema = [{"name": name, "type": kind} for name, kind in types.items()]
    disk_job(format="parquet", schema=schema, **DAILY).run(rows(row | {"day": "b"}))
    assert list(pd.read_parquet(disk.path)["day"]) == ["a", "b"]


def test_csv_folders_keep_one_header(disk_job, disk):
    options = {"format": "csv", "compression": "gzip", **DAILY}
    disk_job(**options).run(rows({"day": "a", "n": 1, "m": 2}))
    disk_job(**options).run(rows({"m": 4, "day": "b"}))
    found = duckdb.sql(f"from read_csv('{disk.path}/*/*.gz', header = true) order by day")
    assert found.fetchall() == [("a", 1, 2), ("b", None, 4)]
    refused(disk_job(**options), [rows({"day": "c", "k": 1})], "'k' is field 4 in the new parts")


def test_a_kept_part_that_cannot_be_read_is_named(disk_job, disk):
    disk.write({"day=a/part-00000.parquet": b"damaged beyond doubt"})
    new = rows({"day": "b", "n": 1})
    refused(disk_job(format="parquet", **DAILY), [new], "cannot read the columns of .*day=a/part")


def test_a_tilde_is_the_home_folder(jobs, monkeypatch):
    monkeypatch.setenv("HOME", str(jobs.folder / "home"))
    jobs.write({"home/in/a.txt": "a\n"})
    paths = {"inputs": [{"path": "~/in"}], "output": {"path": "~/new/out"}}
    assert jobs.run("def mapper(_, line): yield line, 1", **paths).status.phase == "Succeeded"
    assert DiskFolder(jobs.folder / "home/new/out").read()["part-00000"] == b"a\t1\n"
    assert not (jobs.folder / "~").exists()
    jobs.run(steps=[{}], **paths | {"output": {"path": "home/in/out"}}).failed("contain each other")


@pytest.fixture
def ignoring_case(monkeypatch):
    """Paths lead to the names that are there in any case, as they do on a Mac."""
    real_path = FileStore.real_path

    def folded(store, path):
        found = "/"
        for name in real_path(store, path).split("/"):
            present = os.listdir(found) if os.path.isdir(found) else []
            found = os.path.join(
                found, next((n for n in present if n.lower() == name.lower()), name)
            )
        return found

    monkeypatch.setattr(FileStore, "real_path", folded)


@pytest.mark.usefixtures("ignoring_case")
def test_a_disk_that_ignores_case_refuses_folders_that_differ_only_so(disk_job):
    refused(disk_job(**BY_KEY), [[("US", 1), ("us", 2)]], "'US' and 'us' differ only in case")
    refused(disk_job(**BY_KEY), [[("US/a", 1)], [("us/b", 2)]], "'US' and 'us'")
    disk_job(**BY_KEY).run([("US", 1)])
    for mode in ("replaceFolders", "replace"):
        refused(disk_job(ifExists=mode, **BY_KEY), [[("us", 2)]], "'US', which is already .* 'us'")
    again = disk_job(ifExists="replace", **BY_KEY).run([("US", 3)])
    assert again == {"US/part-00000": b"US\t3\n"}


def test_other_stores_keep_both(job):
    assert list(job(**BY_KEY).run([("US", 1), ("us", 2)])) == ["US/part-00000", "us/part-00000"]


def test_two_spellings_of_an_accent_are_refused(job):
    refused(job(**BY_KEY), [[("\xe9", 1), ("e\u0301", 2)]], r"'e\\u0301' and '\\xe9'")


@pytest.mark.parametrize(
    ("written", "mode"),
    [
        ("x", "replace"),
        ("x/y", "replaceFolders"),
        soak("x/y", "replace"),
        soak("x", "replaceFolders"),
    ],
)
def test_a_job_may_not_write_into_an_output_below_its_own(job, folder, tmp_path, mode, written):
    inner = Job(below(folder, "x"), tmp_path).stage_parts(A)
    outer = {"ifExists": mode, **BY_KEY}
    refused(job(**outer), [[(written, 2)]], "/x is part of another job's output, .*x/_temporary")
    inner.seal(1)
    refused(job(**outer), [[(written, 2)]], "/x is part of another job's output, .*x/_SUCCESS")
    job(**outer).run([("xx", 2)])
    assert Job(inner.folder, tmp_path, ifExists="replace").run(X) == {"part-00000": b"x\t1\n"}


@pytest.mark.parametrize("mode", ["fail", "replace"])
def test_a_job_may_not_replace_a_subfolder_of_another_output(job, folder, tmp_path, mode):
    job(**BY_KEY).run([("x/y", 1)])
    mark = re.escape(f"{folder.path}/_SUCCESS")
    for name in ("x", "x/y"):
        inner = Job(below(folder, name), tmp_path, ifExists=mode)
        refused(inner, [A], f"/{name} is part of another job's output, as {mark}")


def test_nor_one_that_a_stopped_commit_has_yet_to_write(disk_job, disk, tmp_path, monkeypatch):
    outer = disk_job(**BY_KEY).stage_parts(X)
    with monkeypatch.context() as stopping, pytest.raises(KeyError):
        stopping.setattr(RenameCommitter, "commit", lambda *_: {}["stopped"])
        outer.seal(1)
    refused(Job(below(disk, "x"), tmp_path), [A], "/x is part of another job's output")
    Job(below(disk, "y"), tmp_path).run(A)
    outer.seal(1)
    assert outer.committed()["x/part-00000"] == b"x\t1\n"
