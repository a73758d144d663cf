"""Text and JSON Lines: encodings, long lines, broken lines and files that grow."""

import gzip
import math
import tarfile
import tracemalloc

import pytest

from mapreduce.errors import JobError, RecordError
from mapreduce.formats.read import text_input
from tests.input.harness import planned

MIB = 2**20


@pytest.mark.parametrize(
    "encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32", "cp037", "gb18030"]
)
def test_offsets_count_the_bytes_of_the_stated_encoding(tmp_path, encoding):
    data = "title\ncafé\r\nb".encode(encoding)
    plan = planned(tmp_path, "a.txt", data, encoding=encoding, splitSize=3, skipRows=1)
    offsets = [len(before.encode(encoding)) for before in ("title\n", "title\ncafé\r\n")]
    assert plan.pairs() == list(zip(offsets, ["café", "b"], strict=True))
    assert plan.batch_rows() == [{"key": key, "value": value} for key, value in plan.pairs()]
    assert plan.lines() == "café\nb\n".encode()


def test_a_newline_byte_inside_a_utf16_character_ends_no_line(tmp_path):
    plan = planned(tmp_path, "a.txt", "上\u0d0a\n".encode("utf-16"), encoding="utf-16", splitSize=1)
    assert plan.values() == ["上\u0d0a"]


def test_undecodable_bytes(tmp_path):
    data = b"good\ncaf\xe9\nlast"
    plan = planned(tmp_path, "a.txt", data)
    for read in (plan.values, plan.batches):
        with pytest.raises(RecordError, match=r"a.txt, offset 5: byte 0xe9 at offset 8 .*encoding"):
            read()
    assert plan.skipping() == (["good", "last"], ["offset 5"])
    assert plan.lines() == b"good\ncaf\xe9\nlast\n"
    assert planned(tmp_path, "a.txt", data, errors="replace").values()[1] == "caf\ufffd"


@pytest.mark.parametrize(
    ("data", "options", "advice"),
    [
        ("one\ntwo".encode("utf-16"), {}, "set encoding: utf-16"),
        ("one\ntwo".encode("utf-16"), {"encoding": "latin-1"}, "set encoding: utf-16"),
        ("one\ntwo".encode("utf-16-le"), {}, "set encoding: utf-16-le"),
        ("one\ntwo".encode("utf-16-be"), {}, "set encoding: utf-16-be"),
        ("é".encode("utf-8-sig"), {"encoding": "cp1252"}, "remove encoding"),
        ("ab".encode("utf-16")[:-1], {"encoding": "utf-16"}, "offset 4: .*not valid utf-16"),
        (gzip.compress(b"one", mtime=0), {"errors": "replace"}, "set compression: gzip"),
        (gzip.compress(b"one", mtime=0), {"encoding": "latin-1"}, "set compression: gzip"),
        (tarfile.TarInfo("a.txt").tobuf(tarfile.GNU_FORMAT), {}, "a tar archive"),
        (tarfile.TarInfo("a.txt").tobuf(tarfile.PAX_FORMAT), {}, "a tar archive"),
        (b"\x04\x22\x4d\x18one\ntwo", {}, "LZ4"),
        (b"Obj\x01\x04\x14avro.codec", {}, "Avro.*set reader"),
        (b"", {"encoding": "utf-9"}, "'utf-9' is not a text encoding"),
        (b"", {"encoding": "hex"}, "'hex' is not a text encoding"),
        (b"", {"delimiter": ";"}, "delimiter applies only to format csv, .* a.txt is text"),
    ],
)
def test_a_file_that_is_not_what_the_manifest_says(tmp_path, data, options, advice):
    with pytest.raises(JobError, match=advice):
        planned(tmp_path, "a.txt", data, **options).skipping()


def test_a_line_longer_than_splits_and_blocks(tmp_path):
    lines = ["a", "x" * 300_000, "b"]
    assert planned(tmp_path, "a", "\n".join(lines).encode(), splitSize="50k").values() == lines


def test_a_line_past_the_limit_is_refused_in_bounded_memory(tmp_path):
    data = gzip.compress(b"a\n") + gzip.compress(b"x" * MIB) * 160 + gzip.compress(b"\nb\n")
    plan = planned(tmp_path, "a.gz", data, joinedArchives="stream")
    tracemalloc.start()
    try:
        assert plan.skipping() == (["a", "b"], ["offset 2"])
        assert tracemalloc.get_traced_memory()[1] < 70 * MIB
    finally:
        tracemalloc.stop()
    with pytest.raises(RecordError, match="offset 2: the line is longer than 64 MiB"):
        plan.values()


def test_an_open_quote_is_refused_at_the_limit(tmp_path):
    data = gzip.compress(b'a,b\n1,"') + gzip.compress((b"x" * 1023 + b"\n") * 1024) * 160
    with pytest.raises(JobError, match="offset 4: the row is longer than 64 MiB"):
        planned(tmp_path, "a.csv.gz", data, joinedArchives="stream").skipping()


def test_json_values_are_exact(tmp_path):
    data = b'123456789012345678901234567890\n\n1.0\n \t\n"\\ud800"\n-Infinity\nnull\n{"a":NaN}\n'
    *values, last = planned(tmp_path, "a.ndjson", data).values()
    assert repr(values) == repr([123456789012345678901234567890, 1.0, "\ud800", -math.inf, None])
    assert math.isnan(last["a"])


@pytest.mark.parametrize(
    "line", [b'{"a":', b"1 2", b"{'a': 1}", b'"\xff"', b"[" * 100_000], ids=len
)
def test_broken_json_fails_or_is_skipped(tmp_path, line):
    plan = planned(tmp_path, "a.jsonl", b"1\n" + line + b"\n2\n")
    with pytest.raises(RecordError, match=r"a\.jsonl, offset 2: "):
        plan.values()
    assert plan.skipping() == ([1, 2], ["offset 2"])


@pytest.mark.parametrize("split_size", [1, 1000])
@pytest.mark.parametrize(
    ("name", "planned_bytes", "options", "expected"),
    [
        ("a.txt", b"one\ntw", {}, ["one"]),
        ("a.txt", b"one\ntwo\n", {}, ["one", "two"]),
        ("a.jsonl", b"1\n23", {}, [1]),
        ("a.csv", b'a\n1\n"2\n', {}, [{"a": "1"}]),
        ("a.gz", gzip.compress(b"one\n") + gzip.compress(b"two\n")[:12], {}, ["one"]),
        ("a.bin", b"aabbc", {"format": "fixed", "recordSize": 2}, [b"aa", b"bb"]),
    ],
    ids=["text", "text ending in a newline", "jsonl", "csv", "gzip", "fixed"],
)
def test_a_file_that_grew_is_read_to_its_last_whole_planned_record(
    tmp_path, name, planned_bytes, options, expected, split_size
):
    plan = planned(tmp_path, name, planned_bytes, splitSize=split_size, **options)
    with (tmp_path / name).open("ab") as file:
        file.write(b"4\n5\n")
    assert plan.values() == expected


@pytest.mark.parametrize(
    "text",
    [
        '[\n{"a": 1},\n{"a": 2}\n]',
        '[{"a": 1},\n{"a": 2}\n]',
        '{"rows": [\n{"a": 1}\n]}',
        '\n\n{\n "a": [\n  1\n ]\n}',
        '{"a": 1,\n "b": [\n2\n]}',
        '{}\n{\n "a": 1\n}',
        "a,b\n1,2\n",
    ],
)
def test_skipping_does_not_pick_lines_out_of_another_kind_of_file(tmp_path, text):
    for size in (1, 1000):
        plan = planned(tmp_path, "a.jsonl", text.encode(), splitSize=size)
        for read in (plan.values, plan.batches):
            with pytest.raises(JobError, match=r"a.jsonl, offset \d: .*format: json.*skipRows: 0"):
                read(on_bad=lambda *_: None)


def test_skipping_does_not_pick_the_last_of_an_arrays_large_elements(tmp_path):
    element = b'"%s"' % (b"x" * MIB)
    plan = planned(tmp_path, "a.jsonl", b"[\n%s,\n%s\n]\n" % (element, element))
    with pytest.raises(JobError, match=r"a.jsonl, offset 0: .*format: json"):
        plan.skipping()


def test_broken_first_lines_may_be_skipped(tmp_path):
    for size in (1, 1000):
        plan = planned(tmp_path, "a.jsonl", b"{\n1\n", splitSize=size)
        assert plan.skipping() == ([1], ["offset 0"])
        for data, options in [(b"{\n{\n1\n", {}), (b"1\n{\n{\n{\n", {"skipRows": 0})]:
            values, bad = planned(tmp_path, "a.jsonl", data, splitSize=size, **options).skipping()
            assert (values, len(bad)) == ([1], data.count(b"{"))


@pytest.mark.parametrize(
    ("saved", "stated"),
    [("utf-16-be", "utf-16-le"), ("utf-8", "utf-16-le"), ("utf-32-le", "utf-16"), ("utf-8", "gbk")],
)
def test_a_bom_that_contradicts_a_wide_encoding_is_refused(tmp_path, saved, stated):
    data = "\ufeffab\ncd\nx".encode(saved)
    with pytest.raises(JobError, match=f"offset 0: .*set encoding: {saved}$"):
        planned(tmp_path, "a.txt", data, encoding=stated).values()
    assert planned(tmp_path, "a.txt", data, encoding=saved).values() == ["ab", "cd", "x"]


@pytest.mark.parametrize("width", [9, 999])
def test_blocks_of_long_lines_grow_unless_bad_records_are_left_out(tmp_path, width):
    lines = [f"{number:0{width}}" for number in range(MIB // width)]
    plan = planned(tmp_path, "a.txt", "\n".join(lines).encode(), splitSize="2Mi")
    blocks, skipping = plan.blocks(), plan.blocks(on_bad=print)

    assert [line for block in blocks for line in block.values] == lines
    assert max(map(len, skipping)) <= len(skipping[0]) + 1
    assert (len(blocks) < len(skipping)) == (width > 9 and text_input.COMPILED)
