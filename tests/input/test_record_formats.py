"""WARC, tar, JSON, Arrow, zip and delimited text, as each format's usual library writes them."""

import gzip
import io
import json
import random
import re
import subprocess
import sys
import tarfile
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
import webdataset
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from mapreduce.errors import JobError
from mapreduce.formats.read import delimited_input, json_input
from tests.input.harness import Planned, planned

PAGES = [(f"https://example.org/{n}", b"<p>%d</p>\r\n\r\nWARC/1.0\r\n" % n * n) for n in range(6)]
SAMPLES = [(f"é/{'long' * 9 * n}{n}", {"jpg": bytes(300 * n), "seg.txt": b"x"}) for n in range(6)]
ROWS = [{"id": n, "text": f'é],"\n{n}', "big": 2**40 + n / 4} for n in range(9)]


def warc(pages=PAGES, *, packed=False, http=(("Set-Cookie", "a"), ("set-cookie", "b"))):
    file = io.BytesIO()
    writer = WARCWriter(file, gzip=packed)
    for url, body in pages:
        headers = StatusAndHeaders("200 OK", list(http), "HTTP/1.1")
        dated = {"WARC-Date": "2025-03-01T00:00:00Z", "WARC-Record-ID": f"<{url}>"}
        writer.write_record(
            writer.create_warc_record(
                url, "response", io.BytesIO(body), warc_headers_dict=dated, http_headers=headers
            )
        )
    return file.getvalue()


def shard(samples=SAMPLES):
    file = io.BytesIO()
    with webdataset.TarWriter(file, encoder=False, mtime=0) as writer:
        for key, members in samples:
            writer.write({"__key__": key, **members})
    return file.getvalue()


def tar_of(*members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for member in members:
            archive.addfile(tarfile.TarInfo(member) if isinstance(member, str) else member)
    return file.getvalue()


def arrow(table=None, new=pa.ipc.new_file, **options):
    file, table = io.BytesIO(), table or pa.Table.from_pylist(ROWS)
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return file.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
AS_ROWS = [(None, row) for row in ROWS]
URLS = {"columns": ["url", "payload"]}
AS_PAGES = [(None, {"url": url, "payload": body}) for url, body in PAGES]
FILES = {
    "a.warc": (warc(), URLS, AS_PAGES),
    "a.warc.gz": (warc(packed=True), URLS, AS_PAGES),
    "whole.wet.gz": (gzip.compress(warc()), URLS, AS_PAGES),
    "a.tar": (shard(), {}, SAMPLES),
    "a.tgz": (gzip.compress(shard()), {}, SAMPLES),
    "a.json": (json.dumps(ROWS).encode(), {}, AS_ROWS),
    "indented.json.gz": (gzip.compress(json.dumps(ROWS, indent=1).encode()), {}, AS_ROWS),
    "utf16.json": (json.dumps(ROWS).encode("utf-16"), {"encoding": "utf-16"}, AS_ROWS),
    "lines.json": (LINES, {}, AS_ROWS),
    "lines.json.gz": (gzip.compress(LINES), {}, AS_ROWS),
    "a.feather": (arrow(compression="lz4"), {}, AS_ROWS),
    "a.arrow.gz": (gzip.compress(arrow()), {}, AS_ROWS),
    "stream.arrow": (arrow(new=pa.ipc.new_stream), {}, AS_ROWS),
    "a.zip": (
        zipped({"z.jsonl.gz": gzip.compress(LINES), "y/b.arrow": arrow(), "c.json": LINES}),
        {},
        AS_ROWS * 3,
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_each_record_is_read_once_at_any_split_size(tmp_path, name):
    data, options, expected = FILES[name]
    for size in (7, 100, 513, 3000, 10**6):
        plan = planned(tmp_path, name, data, splitSize=size, **options)
        assert plan.pairs() == expected
        rows = [value if key is None else {"key": key, "value": value} for key, value in expected]
        assert plan.batch_rows(rows=4) == rows
        if size == 7:
            is_cut = name in ("a.warc", "a.tar", "lines.json", "a.feather", "a.zip")
            assert (len(plan.splits) > 1) == is_cut


@pytest.mark.parametrize("name", [name for name in FILES if name != "lines.json"])
def test_a_truncated_file_fails_by_name(tmp_path, name):
    data, options, _ = FILES[name]
    # Nothing can show that a WARC file went on after a whole record.
    ends = {len(warc(PAGES[:n], packed=name.endswith("gz"))) for n in range(6) if "warc" in name}
    size = len(data.rstrip(b"\0")) if name == "a.tar" else len(data)
    cuts = {*random.Random(0).sample(range(3, size), 25), *range(512, size, 1024), size - 1}
    for cut in cuts - ends:
        with pytest.raises(JobError, match=re.escape(name)):
            planned(tmp_path, name, data[:cut], splitSize=cut // 3 + 1, **options).pairs()


@pytest.mark.parametrize("name", ["a.feather", "stream.arrow", "a.zip"])
def test_a_wrong_bit_is_never_taken_for_a_fault_of_the_machine(tmp_path, name):
    data = zipped({"a": "text" * 99}, zipfile.ZIP_BZIP2) if name == "a.zip" else FILES[name][0]
    chance, messages = random.Random(1), []
    for _ in range(60):
        damaged = bytearray(data)
        damaged[chance.randrange(min(len(data), 3000))] ^= 1 << chance.randrange(8)
        try:
            planned(tmp_path, name, bytes(damaged)).pairs()
        except JobError as error:
            messages.append(str(error))
    assert messages and all(name in message for message in messages)


def test_a_stream_that_stops_between_batches_fails(tmp_path):
    with pytest.raises(JobError, match=r"a\.arrow is damaged, truncated or not Arrow"):
        planned(tmp_path, "a.arrow", arrow(new=pa.ipc.new_stream)[:-8]).pairs()


@pytest.mark.parametrize("size", [100, 10**6])
def test_skipping_keeps_the_records_before_a_truncation(tmp_path, size):
    values, bad = planned(tmp_path, "a.warc", warc()[:-20], splitSize=size, **URLS).skipping()
    assert (values, bad) == ([row for _, row in AS_PAGES[:5]], [f"offset {len(warc(PAGES[:5]))}"])
    data = shard().rstrip(b"\0")[:-1]
    values, bad = planned(tmp_path, "a.tar", data, splitSize=size).skipping()
    assert (values, len(bad)) == ([members for _, members in SAMPLES[:5]], 1)


@pytest.mark.parametrize("name", ["a.warc", "a.json", "a.feather", "a.zip"])
def test_rows_gain_folder_fields_and_columns_picks_them(tmp_path, name):
    (tmp_path / "in/day=1").mkdir(parents=True)
    (tmp_path / "in/day=1" / name).write_bytes(FILES[name][0])
    column = "url" if name == "a.warc" else "id"
    plan = Planned(tmp_path, "in", columns=["day", column])
    assert plan.values() == [{"day": "1", column: row[column]} for _, row in FILES[name][2]]
    assert plan.batch_rows() == plan.values()


def test_a_warc_record_has_its_headers_and_a_decoded_payload(tmp_path):
    [row] = planned(tmp_path, "a.warc", warc(PAGES[1:2])).values()
    assert row.pop("headers")["WARC-Record-ID"] == "<https://example.org/1>"
    assert row == {
        "type": "response",
        "url": "https://example.org/1",
        "date": "2025-03-01T00:00:00Z",
        "http_status": 200,
        "http_headers": {"set-cookie": "a, b"},
        "payload": PAGES[1][1],
    }
    for encoding, codec in {"gzip": "gzip", "br": "brotli", "zstd": "zstd"}.items():
        body = pa.compress(b"page", codec, asbytes=True)
        pages = [("http://a", b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))]
        data = warc(pages, http=[("Content-Encoding", encoding), ("Transfer-Encoding", "chunked")])
        assert planned(tmp_path, "a.warc", data).values()[0]["payload"] == b"page"


@pytest.mark.parametrize(
    ("name", "data", "options", "message"),
    [
        ("a.warc", b"<html>\n", {}, "a.warc, offset 0: .* not WARC"),
        ("a.warc", b"WARC/1.0\r\n\r\nx\r\n\r\n", {}, "no valid Content-Length"),
        ("a.warc", warc(), {"columns": ["uri"]}, "columns names 'uri'"),
        ("a.tar", tar_of("a.jpg", "b.jpg", "a.txt"), {"splitSize": 1}, "'a' .* --sort=name"),
        ("a.tar", tar_of("a.jpg", "a.JPG"), {}, "offset 0: the sample has 'a.JPG' twice"),
        ("a.tar", tar_of("a.x", "b.x").replace(b"b.x", b"c.x"), {}, "offset 512: .* damaged"),
        ("a.json", b'[1,\n{"a" 2}]', {}, "a.json, item 2: .*Expecting ':'"),
        ("a.json", b"[1,\n2,]", {}, "item 3: .*Expecting value"),
        ("a.json", b"[1,\n2]\n[3]", {}, "more follows the array"),
        ("a.json", b'["\xe9"]', {}, "offset 2: .*set encoding"),
        ("a.json", b'[{"a": 1}, 2]', {"columns": ["a"]}, "item 2: columns needs"),
        ("a.arrow", arrow(new=pa.ipc.new_stream) * 2, {}, "more follows"),
        ("a.zip", zipped({"a.csv": "a,b\n1\n"}), {}, r"a.zip/a.csv, offset 4"),
        ("a.zip", zipped({"a.csv": "a\n", "README": "b"}), {}, r'README .* members.*"\*.csv"'),
        ("a.zip", zipped({"a.csv": "a\n"}), {"members": "*.tsv"}, "no file .*a.csv"),
        ("a.zip", zipped({"b.zip": zipped({"c": "d"})}), {}, "a.zip/b.zip, offset 0"),
        ("a.txt", b"a", {"members": "*"}, "members applies only to a .zip"),
        ("a.txt", b"a", {"recordDelimiter": ";", "skipRows": 1}, "skipRows counts lines"),
        ("a.gz", gzip.compress(b"a;b") * 2, {"recordDelimiter": ";"}, "set joinedArchives"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(tmp_path, name, data, options, message):
    with pytest.raises(JobError, match=message):
        planned(tmp_path, name, data, **options).pairs()


def test_names_in_archives_are_only_data(tmp_path):
    (folder := tmp_path / "in").mkdir()
    link = tarfile.TarInfo("link.txt")
    link.type, link.linkname = tarfile.SYMTYPE, "a.tar"
    data = tar_of("../up.txt", "./._up.txt", link, "README") + tar_of("../up.txt")
    bad = []
    pairs = planned(folder, "a.tar", data).pairs(on_bad=lambda *why: bad.append(why[2]))
    assert pairs == [("../up", {"txt": b""}), ("README", {"": b""}), ("../up", {"txt": b""})]
    assert bad == ["'link.txt' is not a file: pack with tar -h --hard-dereference"]
    files = {"../up": "a", "_DSC.jpg": "b", "__MACOSX/c": "", "d/": "", "_SUCCESS": "", "e": ""}
    plan = planned(folder, "a.zip", zipped(files), format="file", members="*")
    assert plan.pairs() == [("a.zip/../up", b"a"), ("a.zip/_DSC.jpg", b"b"), ("a.zip/e", b"")]
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_zip_can_be_read_in_part_or_whole(tmp_path):
    data = zipped({"d/a.csv": "a\n1\n", "README": "b"})
    assert planned(tmp_path, "a.zip", data, members="*.csv").values() == [{"a": "1"}]
    assert Planned(tmp_path, "a.zip", format="file").values() == [data]
    packed = gzip.compress(shard())
    assert planned(tmp_path, "a.tgz", packed, format="file").values() == [packed]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("\ufeff [ ]\n", []),
        ("[[1], 2]\n\n", [[1], 2]),
        ("[1]\r\n\r\n [2]", [[1], [2]]),
        ('{\n"a": [1]\n}', [{"a": [1]}]),
        ('{\n"a": 1}\n{\n"a": 2}\n', [{"a": 1}, {"a": 2}]),
        ("[\n123456789012345678901234567890, -1.5e+10, Infinity]", None),
    ],
)
def test_json_documents_at_any_size_of_read(tmp_path, monkeypatch, text, values):
    plan = planned(tmp_path, "a.json", text.encode())
    for size in range(1, 12):
        monkeypatch.setattr(json_input.OpenPiece, "read_some", lambda p, _, n=size: p.file.read(n))
        assert plan.values() == (json.loads(text) if values is None else values)


def test_a_json_array_is_not_held_whole(tmp_path):
    plan = planned(tmp_path, "a.json", json.dumps(["x" * 1000] * 8000).encode())
    [reader] = Planned(tmp_path, "a.json", splitSize=10**8).readers()
    next(blocks := reader.blocks())
    assert reader.bytes_done < reader.bytes_total / 10
    blocks.close()
    assert len(plan.values()) == 8000


def test_arrow_rows_keep_their_numbers_and_a_pandas_index(tmp_path):
    table = pa.table(pd.DataFrame({"a": list("vwxyz")}, pd.RangeIndex(101, 106, name="id")))
    plan = planned(tmp_path, "a.arrow", arrow(table), splitSize=50)
    assert plan.values() == [{"a": a, "id": 101 + n} for n, a in enumerate("vwxyz")]
    assert [block.position(0) for block in plan.blocks()] == ["row 1", "row 3", "row 5"]


@pytest.mark.parametrize("delimiter", ["\n\n", "aba", "é", "\r\n"])
def test_delimited_records_are_those_of_one_search_from_the_start(tmp_path, delimiter):
    chance = random.Random(0)
    pattern = delimiter if "\r" in delimiter else delimiter.replace("\n", "\r?\n")
    for _ in range(20):
        data = "".join(chance.choices(["\n", "\r\n", "ab", "a", "é", "\r"], k=25)).encode()
        starts = [0, *(match.end() for match in re.finditer(pattern.encode(), data))]
        records = zip(starts, re.split(pattern, data.decode()), strict=True)
        expected = [(start, record) for start, record in records if start < len(data)]
        for size in (1, 5, 100):
            plan = planned(tmp_path, "a", data, recordDelimiter=delimiter, splitSize=size)
            assert plan.pairs() == expected


def test_delimited_text_takes_the_options_of_lines(tmp_path, monkeypatch):
    def read(name, data, **options):
        return planned(tmp_path, name, data, recordDelimiter=";", **options)

    assert read("a", "é;b".encode("utf-16"), encoding="utf-16").pairs() == [(0, "é"), (6, "b")]
    assert read("a.gz", gzip.compress(b"a;b") * 2, joinedArchives="files").values() == [*"abab"]
    assert read("a", b"\xef\xbb\xbfa;\xff;c").skipping() == (["a", "c"], ["offset 5"])
    assert read("a", b"a;b").lines() == b"a\nb\n"
    monkeypatch.setattr(delimited_input, "MAX_RECORD_BYTES", 1000)
    for size in (50_000, 10**6):
        plan = read("a", b"a;" + b"x" * 300_000 + b";c", splitSize=size)
        assert plan.skipping() == (["a", "c"], ["offset 2"])


def test_text_is_still_text_when_asked_for(tmp_path):
    assert planned(tmp_path, "a.wet", b"WARC/1.0\r\n", format="text").values() == ["WARC/1.0"]


@pytest.mark.parametrize("name", ["a.warc", "a.tar", "lines.json", "a.json", "a.feather", "a.zip"])
def test_a_sample_of_any_format_gives_ranges(jobs, name):
    data, options, expected = FILES[name]
    copies = 1 if name in ("a.json", "a.feather", "a.zip") else 30
    jobs.write({name: data * copies})
    result = jobs.run(
        "def mapper(key, value): yield repr((key, value)), None",
        inputs=[{"path": name, **options}],
        steps=[{"mapper": {"function": "mapper"}, **SORTED}],
    ).succeeded()
    assert result.lines == sorted(map(repr, expected * copies))
    assert [bool(part) for part in result.parts.values()] == [True, True]


SORTED = {"reducer": {"builtin": "identity"}, "partitions": 2, "partitioner": {"builtin": "range"}}


def test_no_formats_library_is_loaded_before_it_is_needed():
    check = "import sys, mapreduce.tasks.map_task, mapreduce.output.seal; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert {"warcio", "tarfile", "pyarrow"}.isdisjoint(loaded)
