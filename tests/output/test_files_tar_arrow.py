"""`files`, `tar` and `arrow` output."""

import io
import json

import pyarrow as pa
import pytest
from webdataset.tariterators import group_by_keys, tar_file_expander

from mapreduce.errors import JobError
from mapreduce_operator.cli.print_parts import print_parts
from tests.cli.shell import Shell
from tests.input.test_record_formats import arrow, shard, zipped

OLD = {"a/b.jpg": b"1", "_DSC.jpg": b"", ".z/part-1.csv": b"2", "c.csv": b"3"}


def without_list(files):
    assert json.loads(files.pop("_FILES"))["files"] == sorted(files.keys() - {"stranger.jpg"})
    return files


def test_only_the_winners_files_appear_and_only_at_the_commit(job, folder):
    writing = job(format="files").stage_parts([*OLD.items()], [("é d/text", "é")])
    writing.write(1, [("loser", b"x")], worker="w1")
    assert all(name.startswith("_temporary/") for name in folder.read())
    writing.seal(2)
    assert without_list(writing.committed()) == OLD | {"é d/text": "é".encode()}


@pytest.mark.parametrize(
    "key",
    [
        *("../a", "a/../../b", "/tmp/a", "C:/a", "a\\b", "", "a/", "a//b", "./a", "a\0", "x" * 256),
        *("_SUCCESS", "a/_success", "_FILES", "_temporary/a", "a/_temporary/owner", "_skipped/a"),
        *(None, 7),
    ],
)
def test_a_key_that_is_no_safe_path_fails_by_name(disk_job, key):
    with pytest.raises(JobError, match="cannot name a file") as error:
        disk_job(format="files").run([(key, b"")])
    assert repr(key)[:30] in str(error.value)


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([["a", "b", "a"]], "two pairs have the key 'a'"),
        ([["a"], ["b", "a"]], "two tasks wrote the key 'a'"),
        ([["a"], ["a/b"]], "the key 'a' names a file, and other keys need it as a folder"),
        ([["stranger.jpg"]], "stranger.jpg is not from an earlier job"),
        ([["stranger.jpg/a"]], "stranger.jpg is a file"),
        ([["a"]], "out/a is a folder"),
    ],
)
@pytest.mark.parametrize(
    "folder",
    ["disk", *(pytest.param(name, marks=pytest.mark.soak) for name in ("bucket", "gcs", "azure"))],
    indirect=True,
)
def test_clashing_names_fail_and_leave_the_old_output(job, folder, tasks, message):
    job(format="files").run([*OLD.items()])
    folder.write({"stranger.jpg": b"theirs"})
    before, failing = folder.read(), job(format="files", ifExists="replace")
    with pytest.raises(JobError, match=message.replace("out/", "")):
        failing.run(*([(key, b"new") for key in keys] for keys in tasks))
    failing.abandon()
    assert folder.read() == before
    assert not folder.leftovers()


def test_replace_removes_a_former_runs_files_and_no_others(job, folder):
    theirs = {"stranger.jpg": b"theirs"}
    job().run([("a", 1)])
    folder.write(theirs)
    assert without_list(job(format="files", ifExists="replace").run([*OLD.items()])) == OLD | theirs
    new = {"c.csv": b"4", "d/e": b"5"}
    assert without_list(job(format="files", ifExists="replace").run([*new.items()])) == new | theirs
    with pytest.raises(JobError, match="replaceFolders cannot keep"):
        job(sort_into=str, ifExists="replaceFolders").take_output()
    parts = job(format="csv", ifExists="replace").run([(None, {"a": 1})])
    assert parts == {"part-00000.csv": b"a\n1\n"} | theirs


def test_a_job_writes_thumbnails_and_skips_a_bad_name(jobs):
    jobs.write({"in.zip": zipped({"a/x.jpg": b"12", "../y.jpg": b"34"})})
    result = jobs.run(
        "def mapper(path, data): yield path.removeprefix('in.zip/'), data[:1]",
        inputs=[{"path": "in.zip", "format": "file", "members": "*"}],
        output={"format": "files"},
        faults={"maxSkippedRecords": 1},
    ).succeeded()
    assert result.parts == {"a/x.jpg": b"1"}


@pytest.mark.soak
def test_cat_of_a_job_that_wrote_files_says_how_to_print_them(jobs, write_job):
    jobs.write({"in": "a\n"})
    write_job("def mapper(_, line): yield line, line * 2", output={"format": "files"})
    shell = Shell(jobs.folder)
    shell("run", "job.yaml", "--sequential")
    assert "give cat a path in out" in shell("cat", "--local", "job.yaml", code=1).err


def test_webdataset_reads_tar_output(disk_job):
    pairs = [("é/" + "a" * 200, {"jpg": b"\0", "txt": "é", "no": None}), (7, {"json": {"a": 1}})]
    [(name, data)] = disk_job(format="tar", compression="gzip").run(pairs).items()
    samples = group_by_keys(tar_file_expander([{"url": name, "stream": io.BytesIO(data)}]))
    assert list(samples) == [
        {"__key__": pairs[0][0], "__url__": name, "jpg": b"\0", "txt": "é".encode()},
        {"__key__": "7", "__url__": "part-00000.tar.gz", "json": b'{"a":1}'},
    ]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("a.b", {"x": b""})], "'a.b' .* dot"),
        ([("../a", {"x": b""})], "'../a' cannot name"),
        ([("a/", {"x": b""})], "'a/' cannot name"),
        ([("a", {"x/y": b""})], "'x/y' cannot be the extension"),
        ([("a", b"")], "needs a dict"),
        ([("a", {"x": b""}), ("a", {"y": b""})], "two pairs in a row have the key 'a'"),
    ],
)
def test_samples_that_would_not_read_back_fail(disk_job, pairs, message):
    with pytest.raises(JobError, match=message):
        disk_job(format="tar").run(pairs)


def test_arrow_parts_get_the_same_columns(job):
    parts = job(format="arrow", compression="zstd").run(
        [("a", {"n": 1})], [("b", {"n": 0.5, "m": 1})]
    )
    assert list(parts) == ["part-00000.zst.arrow", "part-00001.zst.arrow"]
    table = pa.concat_tables(pa.ipc.open_file(part).read_all() for part in parts.values())
    assert table.to_pydict() == {"key": ["a", "b"], "n": [1.0, 0.5], "m": [None, 1]}


def test_arrow_subfolders_adopt_the_kept_columns(disk_job):
    options = {"format": "arrow", "sort_into": lambda key, _: key, "ifExists": "replaceFolders"}
    disk_job(**options).run([("a", 0.5)])
    part = disk_job(**options).run([("b", 1)])["b/part-00000.arrow"]
    assert pa.ipc.open_file(part).schema.field("value").type == pa.float64()


def test_cat_prints_the_records(capfdbinary):
    files = {
        "a.arrow": arrow(pa.table({"n": [1]})),
        "a.tar": shard([("k", {"txt": b"v"})]),
        "a.zip": zipped({"README": "text\n", "b.feather": arrow(pa.table({"n": [2]}))}),
    }
    print_parts((name, io.BytesIO(data)) for name, data in files.items())
    assert capfdbinary.readouterr().out == b"""{"n": 1}\n'k'\t{'txt': b'v'}\ntext\n{"n": 2}\n"""
