"""Archives joined end to end: whole files, or the blocks of one."""

import gzip
import io
import random
import re
import struct
import zlib

import pytest

from mapreduce.errors import JobError
from tests.input.harness import planned
from tests.input.test_compression import compress, every_compression

ROWS = [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}]


def joined(folder, file, name, *texts, **options):
    parts = (text if isinstance(text, bytes) else text.encode() for text in texts)
    data = b"".join(compress(part, name) for part in parts)
    return planned(folder, file, data, compression=name, **options)


def named(name, data):
    """As the gzip command writes it."""
    file = io.BytesIO()
    with gzip.GzipFile(name, "wb", fileobj=file) as archive:
        archive.write(data)
    return file.getvalue()


def bgzip(data, block):
    def member(part):
        body = zlib.compress(part, wbits=-15) + struct.pack("<II", zlib.crc32(part), len(part))
        return (
            b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0"
            + struct.pack("<H", len(body) + 17)
            + body
        )

    return b"".join(member(data[at : at + block]) for at in range(0, len(data), block)) + member(
        b""
    )


@every_compression
@pytest.mark.parametrize("ending", ["", "\n", "\r", "\r\n"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
def test_each_csv_file_may_bring_its_header(tmp_path, name, ending, bom):
    texts = [f"{bom}a,b{row}{ending}" for row in ("", "\n1,2", "", "\n3,4")]
    plan = joined(tmp_path, "a.csv", name, *texts)
    assert plan.values() == plan.batch_rows() == ROWS


@every_compression
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32"])
def test_each_file_may_bring_a_bom(tmp_path, name, encoding):
    bom = "" if encoding in ("utf-16", "utf-32") else "\ufeff"
    parts = [f"{bom}{text}".encode(encoding) for text in ("a\n", "b", "c")]
    offsets = [0, len(parts[0]), len(parts[0] + parts[1])]
    plan = joined(tmp_path, "a", name, *parts, encoding=encoding)
    assert plan.pairs() == list(zip(offsets, "abc", strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_file_may_bring_rows_to_skip(tmp_path, encoding):
    def read(file, *texts, **options):
        parts = (text.encode(encoding) for text in texts)
        return joined(
            tmp_path, file, "gzip", *parts, encoding=encoding, skipRows=1, **options
        ).values()

    assert read("a", "title\na\n", "title\nb\n", "c\n") == ["a", "b", "c"]
    assert read("a.csv", "x,y\n1,2\n", "x,y\n3,4", header=False, columns=["a", "b"]) == ROWS
    assert read("a.csv", "May,\na,b\n1,2", "June,\na,b\n3,4", joinedArchives="files") == ROWS


def test_joined_utf16_files_may_differ_in_byte_order(tmp_path):
    parts = ["\ufeffa,b\n1,2".encode("utf-16-le"), "\ufeffa,b\n3,4".encode("utf-16-be")]
    assert joined(tmp_path, "a.csv", "gzip", *parts, encoding="utf-16").values() == ROWS


@pytest.mark.parametrize(
    ("file", "text"),
    [("a.csv", "a,b\n1,2\n3,4\n"), ("a.jsonl", '{"a":"1","b":"2"}\n{"a":"3","b":"4"}')],
)
def test_rows_show_whether_they_are_whole(tmp_path, file, text):
    for cut in range(text.index("\n"), len(text)):
        assert joined(tmp_path, file, "gzip", text[:cut], text[cut:]).values() == ROWS
    cut = text.rindex("\n", 0, -1)
    assert joined(tmp_path, file, "gzip", text[:cut], text[cut + 1 :]).values() == ROWS


@pytest.mark.parametrize(
    ("file", "texts", "lines"),
    [
        ("a.csv", ["x,y\n1,2", "x,y\n3,4"], "x,y 1,2 x,y 3,4"),
        ("a.tsv", ["x\ty\n1\t2", "3\t4"], "x\ty 1\t2 3\t4"),
        ("a.csv", ["x,y\n1,2", "2\n"], "x,y 1,22"),
        ("a.jsonl", ['{"a":2}', '{"a":3}'], '{"a":2} {"a":3}'),
    ],
)
def test_rows_that_are_read_as_text_show_it_too(tmp_path, file, texts, lines):
    plan = joined(tmp_path, file, "gzip", *texts, format="text")
    assert plan.values() == plan.lines().decode().splitlines() == lines.split(" ")
    assert not plan.warnings


def test_a_header_that_is_cut_is_no_measure_of_the_rows(tmp_path):
    plan = joined(tmp_path, "a.csv", "gzip", "a,b", ",c\n1,2", ",3\n")
    assert plan.values() == [{"a": "1", "b": "2", "c": "3"}]


@pytest.mark.parametrize("names", [("a.log", "b.log"), ("log.2025-03-01", "log.2025-03-02")])
def test_files_from_the_gzip_command_need_no_last_newline(tmp_path, names):
    plan = planned(tmp_path, "a.gz", b"".join(map(named, names, [b"a\nb", b"c\n"])))
    assert plan.pairs() == [(0, "a"), (2, "b"), (3, "c")]
    assert plan.lines() == b"a\nb\nc\n"


@pytest.mark.parametrize("options", [{}, {"joinedArchives": "files"}])
def test_bgzip_cuts_lines_but_ends_files(tmp_path, options):
    for block in (1, 2, 5):
        data = bgzip(b"top\none\r\ntwo", block) + bgzip(b"top\nthree", block)
        plan = planned(tmp_path, "a.gz", data, skipRows=1, **options)
        assert plan.values() == ["one", "two", "three"]


def test_bgzip_without_its_end_marker_is_truncated(tmp_path):
    data = bgzip(b"one\ntw", 3).removesuffix(bgzip(b"", 1))
    with pytest.raises(JobError, match="offset 4: the bgzip archive is truncated"):
        planned(tmp_path, "a.gz", data).values()


@every_compression
@pytest.mark.parametrize("block", [100_000, 2**15])
def test_blocks_of_a_round_size_cut_lines(tmp_path, name, block):
    lines = [f"{number:06}" for number in range(block // 6)]
    text = "\n".join(lines)
    assert joined(tmp_path, "a", name, text[:block], text[block:]).values() == lines
    plan = joined(tmp_path, "a", name, text[:block], text[block:], joinedArchives="files")
    assert plan.values() == text[:block].split() + text[block:].split()
    assert "remove the option" in plan.warnings


@every_compression
def test_a_line_goes_on_with_a_warning_where_nothing_explains_a_seam(tmp_path, name):
    plan = joined(tmp_path, "a", name, "a\nb", "c")
    assert plan.values() == ["a", "bc"]
    for_command = joined(tmp_path, "a", name, "a\nb", "c")
    assert for_command.lines() == b"a\nbc\n"
    for each in (plan, for_command):
        assert re.match("a: .*go on in the next: set joinedArchives", each.warnings)
    for stated, lines in [("files", "a\nb\nc\n"), ("stream", "a\nbc\n")]:
        plan = joined(tmp_path, "a", name, "a\nb", "c", joinedArchives=stated)
        assert (plan.values(), plan.lines()) == (lines.split(), lines.encode())
        assert not plan.warnings


@pytest.mark.parametrize(
    "names", [("xaa", "xab"), ("xaz", "xba"), ("a2.00", "a2.01"), ("a.log", "a.log")]
)
def test_pieces_that_were_split_or_appended_do_not_pass_for_files(tmp_path, names):
    data = b"".join(map(named, names, [b"o", b"ne\n"]))
    assert planned(tmp_path, "a.gz", data).values() == ["one"]


def test_every_kind_of_zstd_block_and_frame(tmp_path):
    import pyarrow as pa

    parts = [random.Random(0).randbytes(200_000), bytes(400_000), b"ab" * 200, b"x"]
    skippable = struct.pack("<II", 0x184D2A53, 2) + b"??"
    # A raw block of one byte, and then the low half of its XXH64.
    checked = b"\x28\xb5\x2f\xfd\x04\x58\x09\0\0a\x5b\x6e\x8c\xa9"
    data = skippable.join(
        [b"", *(pa.compress(p, "zstd", asbytes=True) for p in parts), checked * 2]
    )
    assert planned(tmp_path, "a.zst", data, format="file").values() == [b"".join(parts) + b"aa"]
    for cut in range(1, len(checked)):
        with pytest.raises(JobError, match="truncated"):
            planned(tmp_path, "a.zst", checked + checked[:cut], format="file").values()
