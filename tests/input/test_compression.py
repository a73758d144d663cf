import gzip
import io
import random
import subprocess
import sys

import pytest

from mapreduce.errors import JobError, RecordError
from mapreduce.formats.compression import EXTENSIONS, compressing, compression_of
from tests.input.harness import planned

LINES = [f"{number} {random.Random(number).random()}" for number in range(2000)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()

every_compression = pytest.mark.parametrize("name", ["gzip", "bzip2", "xz", "zstd"])


def compress(data, name):
    file = io.BytesIO()
    with compressing(file, name) as archive:
        archive.write(data)
    return file.getvalue()


@every_compression
def test_joined_archives_are_one_file(tmp_path, name):
    data = compress(TEXT[:1001], name) + compress(b"", name) + compress(TEXT[1001:], name)
    file = f"a{EXTENSIONS[name].upper()}"
    plan = planned(tmp_path, file, data, splitSize=10, joinedArchives="stream")
    assert len(plan.splits) == 1
    assert plan.values() == LINES


@every_compression
def test_an_archive_may_expand_past_any_buffer(tmp_path, name):
    plan = planned(tmp_path, "a", compress(bytes(2**20), name), compression=name, format="file")
    assert plan.values() == [bytes(2**20)]


@every_compression
def test_an_empty_file_is_fine(tmp_path, name):
    assert planned(tmp_path, f"a{EXTENSIONS[name]}", b"").values() == []


@every_compression
def test_a_truncated_archive_fails_or_its_rest_is_skipped(tmp_path, name):
    plan = planned(tmp_path, "a", compress(TEXT, name)[:-100], compression=name)
    with pytest.raises(RecordError, match=rf"a, offset \d+: the {name} archive is truncated"):
        plan.values()
    lines, (position,) = plan.skipping()
    assert lines == LINES[: len(lines)]
    assert position == f"offset {sum(len(line) + 1 for line in lines)}"


@every_compression
def test_a_damaged_second_archive_is_not_taken_for_the_end(tmp_path, name):
    data = compress(TEXT, name) + b"?" + compress(TEXT, name)[1:]
    with pytest.raises(JobError, match=rf"a, offset \d+: the {name} archive is damaged"):
        planned(tmp_path, "a", data, compression=name).skipping()


def test_gzip_holds_no_time_and_no_name(tmp_path):
    with (tmp_path / "named").open("wb") as file, compressing(file, "gzip") as archive:
        archive.write(b"a")
    assert (tmp_path / "named").read_bytes()[3:8] == bytes(5)


def test_only_the_last_extension_names_a_compression():
    assert compression_of("a.gz/b.CSV.Zst") == ("zstd", "a.gz/b.CSV")
    assert compression_of("a.gz.parquet") == ("none", "a.gz.parquet")
    assert compression_of("gz") == ("none", "gz")


def test_each_joined_archive_may_bring_a_bom(tmp_path):
    plan = planned(tmp_path, "a.gz", gzip.compress("\ufeffa\n".encode()) * 2)
    assert plan.pairs() == [(0, "a"), (5, "a")]
    assert plan.batch_rows() == [{"key": 0, "value": "a"}, {"key": 5, "value": "a"}]


def test_zstd_with_the_longest_window(tmp_path):
    # The header that `zstd --long=31` writes to a pipe, and one raw block.
    data = b"\x28\xb5\x2f\xfd\0\xa8\x21\0\0a\nb\n"
    assert planned(tmp_path, "a.zst", data).values() == ["a", "b"]


def test_only_a_job_that_reads_zstd_imports_it():
    code = "import sys, mapreduce.worker.run_task; print([m for m in sys.modules if 'zstd' in m])"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[]"


@pytest.mark.parametrize(
    "data",
    [b"\xff\xd8\xff\xe0\0\x10JFIF\0", b"\x89PNG\r\n\x1a\n", b"RIFF\n\0\0\0WAVE", b"%PDF-1.7\n"],
)
@pytest.mark.parametrize("options", [{}, {"errors": "replace"}])
def test_a_picture_or_the_like_is_told_to_be_read_as_a_file(tmp_path, data, options):
    with pytest.raises(JobError, match=r"this is not text, and looks like .*: set format: file$"):
        planned(tmp_path, "a.jpg", data, **options).skipping()
