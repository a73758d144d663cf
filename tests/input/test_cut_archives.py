"""One large compressed file of JSON Lines, read by several tasks."""

import json
import random

import pytest

from mapreduce.errors import JobError
from mapreduce.formats.read import compressed_pieces
from mapreduce.planning import splitting
from tests.input.harness import Planned, parts_of, planned
from tests.input.test_compression import compress
from tests.support.soak import soak

WHOLE = {"splitSize": "1Gi"}


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(splitting, "_MAX_SPLIT", 64)
    monkeypatch.setattr(compressed_pieces, "_CHUNK_BYTES", 3000)


def lines(seed=0, endings=("\n",)):
    chance = random.Random(seed)
    rows = (
        {"n": n, "text": chance.randbytes(chance.choice([0, 9, 400])).hex()} for n in range(400)
    )
    return [(json.dumps(row) + chance.choice(endings)).encode() for row in rows]


def records(readers):
    blocks = (block for reader in readers for block in reader.blocks())
    return [each for block in blocks for each in zip(block.positions, block.values, strict=True)]


@pytest.mark.parametrize("name", ["gzip", "zstd"])
@pytest.mark.parametrize("joins", ["none", "stream", "files"])
@pytest.mark.parametrize("seed", [0, soak(1), soak(2)])
def test_the_pieces_hold_each_record_once_in_any_order(tmp_path, name, joins, seed):
    texts, chance = lines(seed, ("\n", "\r\n", "\r", "\n\n")), random.Random(seed)
    members, options = [b"".join(texts)], {"compression": name}
    if joins == "stream":
        members = parts_of(members[0], chance.sample(range(len(members[0])), 200))
    elif joins == "files":
        members = [text.rstrip() if chance.random() < 0.5 else text for text in texts]
    options |= {} if joins == "none" else {"joinedArchives": joins}
    data = b"".join(compress(member, name) for member in members)
    cut = planned(tmp_path, "a.jsonl", data, **options)
    expected = records(Planned(tmp_path, "a.jsonl", **options, **WHOLE).readers())

    assert (len(cut.splits), len(expected)) == (8, 400)
    assert records(cut.readers()) == expected
    assert sorted(records(chance.sample([*cut.readers()], 8)), key=lambda r: r[0]) == expected
    assert cut.batch_rows() == [value for _, value in expected]


def test_a_slot_passes_through_the_file_once(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed_pieces, "_CHUNK_BYTES", 8192)
    cut = planned(tmp_path, "a.jsonl.gz", data := compress(b"".join(lines()), "gzip"))
    sizes, read = [], compressed_pieces._Scan.read

    def counting(self, size):
        sizes.append(len(found := read(self, size)))
        return found

    monkeypatch.setattr(compressed_pieces._Scan, "read", counting)
    assert len(cut.values()) == 400
    assert sum(sizes) == len(data)


@pytest.mark.parametrize("sampled", [1000, 2**20])
def test_a_truncated_end_is_reported_once(tmp_path, monkeypatch, sampled):
    """With a small sample, the file is taken to be so long that most pieces lie past its end."""
    monkeypatch.setattr(compressed_pieces, "_SAMPLE_BYTES", sampled)
    data = compress(b"1\n" * 15_000 + b"".join(lines()), "gzip")[:-500]
    cut, whole = planned(tmp_path, "a.jsonl.gz", data), Planned(tmp_path, "a.jsonl.gz", **WHOLE)
    values, bad = cut.skipping()
    assert (len(cut.splits), values, len(bad)) == (8, whole.skipping()[0], 1)
    with pytest.raises(JobError, match=r"a\.jsonl\.gz, offset \d+: the gzip archive is truncated"):
        cut.values()


def test_a_wrong_checksum_fails_the_job(tmp_path, monkeypatch):
    monkeypatch.setattr(compressed_pieces, "_SAMPLE_BYTES", 2**15)
    data = compress(b"".join(lines()), "gzip")
    cut = planned(tmp_path, "a.jsonl.gz", data[:-8] + bytes(4) + data[-4:])
    assert len(cut.splits) == 8
    with pytest.raises(JobError, match=r"a\.jsonl\.gz, offset \d+: the gzip archive is damaged"):
        cut.skipping()


def test_json_is_cut_only_if_it_is_lines(tmp_path):
    rows = [json.loads(line) for line in lines()]
    for data, splits in ((b"".join(lines()), 8), (json.dumps(rows, indent=1).encode(), 1)):
        found = planned(tmp_path, "a.json.gz", compress(data, "gzip"))
        assert (len(found.splits), found.values()) == (splits, rows)


@pytest.mark.parametrize("files, splits", [(2, 8), (4, 8), (6, 6)])
def test_archives_are_cut_only_where_they_are_few(tmp_path, files, splits):
    data = compress(b"".join(lines()) * 12, "gzip")
    for number in range(files):
        (tmp_path / f"{number}.jsonl.gz").write_bytes(data)
    assert len(Planned(tmp_path, "*.gz").splits) == splits
