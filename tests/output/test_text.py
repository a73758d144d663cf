import bz2
import gzip
import io
import json
import lzma
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mapreduce.errors import JobError
from mapreduce.formats.compiled import count_byte
from mapreduce.formats.write.jsonl_output import JsonlFormat
from mapreduce.formats.write.pairs_as_rows import batch_pairs
from mapreduce.formats.write.text_output import RawFormat, TextFormat
from tests.support.open_files import open_files_in

TEXT = TextFormat()


def encoded(form, pairs):
    return form.encode(*map(list, zip(*pairs, strict=True)))


@pytest.mark.parametrize(
    ("pair", "line"),
    [
        (("é", 1), "é\t1".encode()),
        ((("a", 2), (0.5, True)), b"a\t2\t0.5\tTrue"),
        (("word", [3, None, 5]), b"word\t3\t\t5"),
        ((None, "a\tline"), b"a\tline"),
        (("a\tline", None), b"a\tline"),
        ((7, "rest\tof line"), b"7\trest\tof line"),
        ((None, None), b""),
        (("", ""), b"\t"),
        ((b"\xff", "\udcfe"), b"\xff\t\xfe"),
        ((date(2024, 1, 2), Decimal("1.50")), b"2024-01-02\t1.50"),
        pytest.param((None, 10**5000), b"1" + b"0" * 5000, id="huge"),
    ],
)
def test_a_pair_as_text(pair, line):
    assert encoded(TEXT, [pair] * 3) == (line + b"\n") * 3


@pytest.mark.parametrize(
    "pair",
    [
        ("a\tb", 1),
        (b"a\tb", b"c"),
        ("a", "b\nc"),
        (None, "b\rc"),
        (("a\tb", "c"), None),
        ("a", ("b\tc",)),
        ("a", {"b": 1}),
        ("a", {1}),
        ("a", np.zeros(2)),
        ((("a", "b"), "c"), 1),
        ("\ud800", 1),
    ],
    ids=ascii,
)
def test_what_text_cannot_hold_suggests_jsonl(pair):
    with pytest.raises(JobError, match=r"output\.format to jsonl"):
        encoded(TEXT, [pair] * 3)


texts = st.text("a\t\né", max_size=2)
scalars = st.none() | texts | texts.map(str.encode) | st.integers(0, 9)
sides = st.sampled_from(
    [st.none(), texts, texts.map(str.encode), scalars, st.tuples(texts, scalars)]
)
blocks = st.tuples(sides, sides).flatmap(lambda s: st.lists(st.tuples(*s), min_size=1, max_size=4))


def outcome(encode):
    try:
        return encode()
    except JobError:
        return "refused"


@given(blocks)
def test_a_block_gives_what_its_pairs_give_one_by_one(pairs):
    # Beside a pair of Nones and a float, a pair never takes the path for uniform blocks.
    def one_by_one():
        others = [(None, None), (0.5, 0.5)]
        return b"".join(encoded(TEXT, [pair, *others])[: -len("\n0.5\t0.5\n")] for pair in pairs)

    assert outcome(lambda: encoded(TEXT, pairs)) == outcome(one_by_one)


@pytest.mark.parametrize("form", [TEXT, RawFormat()], ids=["text", "raw"])
@pytest.mark.parametrize(
    "columns",
    [
        {"key": ["x", "a", "é"], "value": [0, 1, -2]},
        {"value": [b"", b"\xff", b""], "key": pa.array([b"xx", b"ab", b"cd"], pa.binary(2))},
        {"key": [None] * 3, "value": ["x", "a\tb", ""]},
        {"key": ["x", "a", None], "value": [0.0, 1.0, 2e20]},
        {"key": ["x", "a\tb", "c"], "value": [0, 1, 2]},
        {"value": ["x", "a\nb", "c"]},
        {"name": ["x", "a", "b"]},
    ],
)
def test_a_batch_gives_what_its_pairs_give(form, columns):
    batch = pa.record_batch(columns).slice(1)
    expected = outcome(lambda: form.encode(*batch_pairs(batch)))
    assert outcome(lambda: form.encode_batch(batch)) == expected


def test_raw_joins_bytes_and_refuses_the_rest():
    assert encoded(RawFormat(), [(b"k\n", b"\0"), (None, b"v"), (b"k", None)]) == b"k\n\0vk"
    with pytest.raises(JobError, match="not the str 'v'"):
        encoded(RawFormat(), [(b"k", "v")])


@pytest.mark.parametrize(
    ("pair", "row"),
    [
        (("k", {"b": 1, "a": [None]}), {"key": "k", "b": 1, "a": [None]}),
        ((("a", 1), 2**70), {"key": ["a", 1], "value": 2**70}),
        (("k", None), {"key": "k", "value": None}),
        ((None, {"key": "é\n"}), {"key": "é\n"}),
        ((None, None), None),
        ((None, [np.eye(2), {3}, b"\xff"]), [[[1, 0], [0, 1]], [3], "/w=="]),
        (
            (None, [datetime(2024, 1, 2), Decimal("1.5"), None]),
            ["2024-01-02T00:00:00", 1.5, None],
        ),
        ((None, [np.inf, {"a": np.array([-np.inf])}, 2**70]), [np.inf, {"a": [-np.inf]}, 2**70]),
        ((None, ["\ud800", np.inf, np.array([np.inf])]), ["\ud800", np.inf, [np.inf]]),
        ((None, {1: 1, None: 2, False: 3}), {"1": 1, "null": 2, "false": 3}),
        ((None, ["\ud800", date(2024, 1, 2)]), ["\ud800", "2024-01-02"]),
    ],
    ids=ascii,
)
def test_a_pair_as_json(pair, row):
    line, end = encoded(JsonlFormat("", "none", None), [pair]).split(b"\n")
    assert json.loads(line) == row and not end


@pytest.mark.parametrize("name", ["jsonl", "csv", "parquet"])
def test_a_field_named_key_clashes_with_the_key(disk_job, name):
    with pytest.raises(JobError, match="field named 'key'"):
        disk_job(format=name).run([("k", {"key": 1})])


def unzstd(data):
    return pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()


@pytest.mark.parametrize(
    ("name", "extension", "unpack"),
    [
        ("gzip", ".gz", gzip.decompress),
        ("bzip2", ".bz2", bz2.decompress),
        ("xz", ".xz", lzma.decompress),
        ("zstd", ".zst", unzstd),
    ],
)
def test_compressed_parts_do_not_depend_on_blocks(disk_job, name, extension, unpack):
    pairs = [(f"key {number**2}", number) for number in range(12_000)]
    files = disk_job(compression=name).run(pairs, [], block=97)
    assert files == disk_job(compression=name, ifExists="replace").run(pairs, [], block=12_000)
    full, empty = files[f"part-00000{extension}"], files[f"part-00001{extension}"]
    assert unpack(full) == encoded(TEXT, pairs)
    assert empty and unpack(empty) == b""


def test_the_extension_of_the_path_chooses_the_format(disk_job, disk):
    files = disk_job(path=f"{disk.path}/table.TSV.gz/").stage_parts([("a,b", 1)])
    files.seal(1)
    data = disk.read()["table.TSV.gz/part-00000.tsv.gz"]
    assert gzip.decompress(data) == b"key\tvalue\na,b\t1\n" and data[4:8] == bytes(4)


def test_a_commands_lines_are_unchanged_as_text_and_pairs_otherwise(disk_job):
    lines = b"a\tb\tc\nalone\nempty\t\n"
    assert disk_job().run(lines) == {"part-00000": lines}
    rows = disk_job(format="jsonl", ifExists="replace").run(lines)["part-00000.jsonl"]
    assert [tuple(json.loads(row).values()) for row in rows.splitlines()] == [
        ("a", "b\tc"),
        ("alone", None),
        ("empty", ""),
    ]


def test_a_custom_writer_is_called_once_for_each_part_and_may_close_its_file(disk_job):
    def writer(file, pairs):
        with io.TextIOWrapper(file, "utf-8") as text:
            json.dump(dict(pairs), text)

    files = disk_job(writer=writer, compression="gzip").run([("a", 1), ("b", 2)], [], block=1)
    assert {name: gzip.decompress(data) for name, data in files.items()} == {
        "part-00000.gz": b'{"a": 1, "b": 2}',
        "part-00001.gz": b"{}",
    }


def test_a_custom_writer_may_not_drop_pairs(disk_job):
    with pytest.raises(JobError, match="before it had read all"):
        disk_job(writer=lambda file, pairs: next(pairs)).run([("a", 1), ("b", 2)])


def test_many_folders_need_few_open_files(disk_job, tmp_path):
    open_files = []

    def writer(file, pairs):
        open_files.append(len(open_files_in(tmp_path)))
        file.write(b" ".join(b"%d" % key for key, _ in pairs))

    job = disk_job(writer=writer, sort_into=lambda key, _: f"é {key % 2}/n={key % 200}")
    files = job.run([(number, None) for number in range(600)], block=50)
    assert len(files) == 200 and files["é 1/n=7/part-00000"] == b"7 207 407"
    assert 1 <= max(open_files) <= 2


@pytest.mark.parametrize(
    "name", [None, 7, ["a"], "", "/a", "a/", "../a", "a/_b", "a\nb", "x" * 256, "part-00000"]
)
def test_a_bad_folder_name_is_refused(disk_job, name):
    with pytest.raises(JobError, match=r"output\.folder\.function returned .* for the key 'k'"):
        disk_job(sort_into=lambda key, value: name).run([("k", 1)])


@given(st.binary(max_size=9), st.integers(0, 700), st.sampled_from([b"\n", b"\0", b"\xff"]))
def test_bytes_are_counted_as_python_counts_them(other, repeats, byte):
    for data in (byte * repeats + other, (other + byte) * repeats):
        assert count_byte(data, byte) == data.count(byte)
