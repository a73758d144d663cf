"""Archives joined end to end: whole files, or the blocks of one."""

import gzip
import io
import random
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
    plan = joined(
        tmp_path, "a.csv", name, *texts, **({} if ending else {"joinedArchives": "files"})
    )
    assert plan.values() == plan.batch_rows() == ROWS


@every_compression
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32"])
def test_each_file_may_bring_a_bom(tmp_path, name, encoding):
    bom = "" if encoding in ("utf-16", "utf-32") else "\ufeff"
    parts = [f"{bom}{text}".encode(encoding) for text in ("a\n", "b", "c")]
    offsets = [0, len(parts[0]), len(parts[0] + parts[1])]
    plan = joined(tmp_path, "a", name, *parts, encoding=encoding, joinedArchives="files")
    assert plan.pairs() == list(zip(offsets, "abc", strict=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_file_may_bring_rows_to_skip(tmp_path, encoding):
    def read(file, *texts, **options):
        parts = (text.encode(encoding) for text in texts)
        return joined(
            tmp_path, file, "gzip", *parts, encoding=encoding, skipRows=1, **options
        ).values()

    assert read("a", "title\na\n", "title\nb\n") == ["a", "b"]
    with pytest.raises(JobError, match=r"skipRows may apply .*: set joinedArchives"):
        read("a", "May\na\n", "June\nb\n")
    assert read("a", "title\na\n", "title\n", joinedArchives="stream") == ["a", "title"]
    assert read("a.csv", "x,y\n1,2\n", "x,y\n3,4", header=False, columns=["a", "b"]) == ROWS
    assert read("a.csv", "May,\na,b\n1,2", "June,\na,b\n3,4", joinedArchives="files") == ROWS


def test_joined_utf16_files_may_differ_in_byte_order(tmp_path):
    parts = ["\ufeffa,b\n1,2\n".encode("utf-16-le"), "\ufeffa,b\n3,4".encode("utf-16-be")]
    assert joined(tmp_path, "a.csv", "gzip", *parts, encoding="utf-16").values() == ROWS


@every_compression
@pytest.mark.parametrize("size", [5, 2**15, 100_000])
def test_an_unfinished_line_at_a_join_needs_the_option(tmp_path, name, size):
    first = "10\n20".rjust(size, "0")
    plan = joined(tmp_path, "a", name, first, "30\n40")
    for read in (plan.skipping, plan.batches, plan.lines):
        with pytest.raises(JobError, match=f"a, offset {size}: .*set joinedArchives: files if"):
            read()
    for stated, rest in [("files", ["20", "30", "40"]), ("stream", ["2030", "40"])]:
        plan = joined(tmp_path, "a", name, first, "30\n40", joinedArchives=stated)
        assert plan.values() == plan.lines().decode().split() == [first[:-3], *rest]


@pytest.mark.parametrize(
    ("file", "data"),
    [
        ("a.csv.gz", gzip.compress(b"a,b\n1,2") * 2),
        ("a.jsonl.gz", gzip.compress(b'{"a":1}') * 2),
        ("a.gz", named("a.log", b"a") + named("b.log", b"\xef\xbb\xbfb")),
        ("a.gz", bgzip(b"one", 2) * 2),
    ],
    ids=["csv", "jsonl", "names and a bom", "two bgzip files"],
)
def test_neither_contents_nor_names_settle_a_join(tmp_path, file, data):
    with pytest.raises(JobError, match="set joinedArchives"):
        planned(tmp_path, file, data).skipping()


@pytest.mark.parametrize(
    ("file", "text"),
    [("a.csv", "a;b\r\n1;2\r\n3;4\n"), ("a.jsonl", '{"a":"1","b":"2"}\n{"a":"3","b":"4"}')],
)
def test_a_stream_may_be_cut_anywhere(tmp_path, file, text):
    for cut in range(len(text)):
        plan = joined(tmp_path, file, "gzip", text[:cut], text[cut:], joinedArchives="stream")
        assert plan.values() == ROWS


@pytest.mark.parametrize(("ending", "options"), [(b"\n", {}), (b"", {"joinedArchives": "files"})])
def test_bgzip_cuts_lines_but_ends_files(tmp_path, ending, options):
    for block in (1, 2, 5):
        data = bgzip(b"top\none\r\ntwo" + ending, block) + bgzip(b"top\nthree", block)
        plan = planned(tmp_path, "a.gz", data, skipRows=1, **options)
        assert plan.values() == ["one", "two", "three"]


def test_bgzip_without_its_end_marker_is_truncated(tmp_path):
    data = bgzip(b"one\ntw", 3).removesuffix(bgzip(b"", 1))
    with pytest.raises(JobError, match="offset 4: the bgzip archive is truncated"):
        planned(tmp_path, "a.gz", data).values()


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
