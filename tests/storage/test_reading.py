import os
import random

import pytest
from msgspec.structs import replace

from mapreduce.errors import JobError
from mapreduce.spec.paths import Location
from mapreduce.storage import Storage

DATA = random.Random(1).randbytes(600_000)
CHANGEABLE = ["claim", "node", "bucket", "gcs", "azure", "site"]
on_every_store = pytest.mark.parametrize(
    "folder", [*CHANGEABLE, "plain_site", "hub"], indirect=True
)


class Peer:
    def __init__(self, storage):
        self.read = storage.read_for_peer


def plan(storage, folder, data=DATA):
    folder.write({"file": data})
    path = f"{folder.path}/file"
    return storage.find(Location.parse(path)) if path.startswith("http") else storage.list(path)[0]


def read_all(storage, file):
    with storage.open(file) as source:
        return source.read(), source.grew


@on_every_store
def test_reads_and_seeks_give_the_files_bytes(storage, folder, tmp_path):
    file, chance = plan(storage, folder), random.Random(2)
    assert read_all(storage, file) == (DATA, False)
    counts = (len(DATA), 0) if folder.path.startswith(("pvc", "node")) else (0, len(DATA))
    assert (storage.local_bytes, storage.remote_bytes) == counts
    with storage.open(file) as source:
        assert b"".join(source) == DATA
        assert source.seek(-3, os.SEEK_END) == len(DATA) - 3
        for _ in range(10):
            start, length = chance.randrange(len(DATA) + 9), chance.choice([1, 5000, 300_000])
            source.seek(start)
            assert source.read(length) == DATA[start : start + length]
    storage.fetch(file, tmp_path / "work" / "copy")
    assert [path.read_bytes() for path in (tmp_path / "work").iterdir()] == [DATA]


@on_every_store
def test_an_empty_file(storage, folder):
    assert read_all(storage, plan(storage, folder, b"")) == (b"", False)


def test_a_server_with_no_versions_is_held_to_the_planned_content(storage, plain_site):
    file = plan(storage, plain_site)
    plain_site.write({"file": DATA[:300_000] + b"edit" + DATA[300_004:]})
    with pytest.raises(JobError, match="changed after the job was planned"):
        read_all(storage, file)


@pytest.mark.parametrize("folder", CHANGEABLE, indirect=True)
def test_a_file_that_changes_while_it_is_read_fails_by_name(storage, folder):
    with storage.open(plan(storage, folder)) as source:
        source.read(1)
        folder.write({"file": DATA[:300_000] + b"edit" + DATA[300_004:]})
        with pytest.raises(
            JobError, match=f"{folder.path}/file .*changed after the job was planned"
        ):
            source.read()


@pytest.mark.parametrize(
    ("now", "how"),
    [
        (DATA[:-1], "shrank"),
        (b"x" + DATA[1:] + b"more", "changed"),
        (DATA[:-1] + b"xmore", "changed"),
        (None, "was removed"),
    ],
    ids=["shorter", "other start", "other end", "gone"],
)
def test_a_file_that_changed_fails_by_name(storage, claim, now, how):
    file = plan(storage, claim)
    (claim.root / "file").unlink()
    claim.write({"file": now} if now else {})
    with pytest.raises(JobError, match=f"pvc://data/file {how}"):
        storage.open(file)


@pytest.mark.parametrize("planned", [b"", b"short", DATA], ids=len)
def test_a_file_that_only_grew_ends_at_its_planned_size(storage, mounts, node, planned):
    file = plan(storage, node, planned)
    far = Storage(mounts, "elsewhere", Peer(storage))
    assert read_all(far, file) == (planned, False)
    assert (far.local_bytes, far.remote_bytes) == (0, len(planned))
    node.write({"file": planned + b"appended"})
    assert read_all(storage, file) == read_all(far, file) == (planned, True)


def test_any_replicas_version_will_do(storage, node):
    file = plan(storage, node)
    replicated = replace(file, version=f"1,{file.version}", nodes=("there", "here"))
    assert read_all(storage, replicated) == (DATA, False)
    with pytest.raises(JobError, match="changed"):
        storage.open(replace(replicated, version="1,2"))
