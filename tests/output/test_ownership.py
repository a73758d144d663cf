import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from mapreduce.errors import JobError, OutputOwnedError

A, B = [("a", 1)], [("b", 2)]


def test_a_second_job_is_told_the_owner_and_touches_nothing(job, folder):
    owner = job().stage_parts(A).take_output()
    before = folder.read()
    second = job(ifExists="replace")
    with pytest.raises(OutputOwnedError, match=f"team/job-{owner.uid} is writing") as refusal:
        second.take_output(ended_owner="someone-else")
    assert json.loads(refusal.value.owner)["uid"] == owner.uid
    second.abandon()
    assert folder.read() == before


@pytest.mark.parametrize("taking_over", [False, True])
def test_one_of_several_jobs_that_start_at_once_wins(job, taking_over):
    ended = job().take_output().uid if taking_over else ""

    def wins(rival):
        try:
            return bool(rival.take_output(ended))
        except OutputOwnedError:
            return False

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(wins, [job() for _ in range(4)])) == 1


def test_an_ended_owner_is_replaced_and_can_no_longer_commit(job):
    ended = job().stage_parts(A)
    heir = job().take_output(ended_owner=ended.uid)
    with pytest.raises(JobError, match=f"job-{heir.uid} has taken over"):
        ended.seal(1)
    ended.abandon()
    assert heir.run(B) == {"part-00000": b"b\t2\n"}


def test_a_new_job_removes_what_a_failed_one_kept(job):
    failed = job(steps=[{}, {}]).stage_parts(A)
    failed.seal(1, last=False)
    failed.abandon(keep_sealed=True)
    assert job().run(B) == {"part-00000": b"b\t2\n"}
    with pytest.raises(JobError, match="step-1 is no longer in"):
        failed.sealed(0)


@pytest.mark.parametrize("name", ["notes.txt", "deep/down/file", "_SUCCESS"])
def test_a_folder_that_holds_files_is_refused_and_left_as_it_was(job, folder, name):
    folder.write({name: b"mine"})
    refused = job()
    with pytest.raises(JobError, match=f"already holds files, such as {name}.*ifExists"):
        refused.take_output()
    assert folder.read() == {name: b"mine"} and not folder.leftovers()


def test_hidden_files_neither_block_a_job_nor_are_lost(job, folder):
    hidden = {".gitkeep": b"", "_temporary/0/task/part-00000": b"Spark's"}
    folder.write(hidden)
    assert job().run(A) == hidden | {"part-00000": b"a\t1\n"}


def test_a_file_as_the_output_is_refused(disk_job, disk):
    disk.root.parent.mkdir()
    disk.root.write_text("mine")
    refused = disk_job(ifExists="replace")
    with pytest.raises(JobError, match="out is a file"):
        refused.take_output()
    refused.abandon()
    assert disk.root.read_text() == "mine"


@pytest.mark.parametrize("keep_sealed", [False, True])
def test_abandon_removes_the_folders_that_the_job_made(disk_job, disk, tmp_path, keep_sealed):
    disk_job().stage_parts(A).abandon(keep_sealed)
    assert not disk.root.parent.exists() and tmp_path.exists()


def test_abandon_leaves_a_folder_that_was_there(disk_job, disk):
    disk.root.mkdir(parents=True)
    disk_job().stage_parts(A).abandon()
    assert list(disk.root.iterdir()) == []


def test_abandon_removes_sealed_stages_and_uploads(job, folder):
    deleted = job(steps=[{}, {}]).stage_parts(A)
    deleted.seal(1, last=False)
    deleted.at(1, 1).write(0, B)
    deleted.abandon()
    assert folder.read() == {} and not folder.leftovers()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"format": "parquet", "compression": "xz"}, "Parquet has no xz"),
        ({"format": "csv", "schema": [{"name": "n", "type": "integer"}]}, r"schema\[0\].type"),
        ({"format": "csv", "schema": [{"name": "n", "type": "int8"}] * 2}, "two columns"),
        ({"schema": [{"name": "n", "type": "int8"}]}, "needs output.format"),
    ],
)
def test_wrong_output_settings_fail_before_the_folder_is_made(disk_job, disk, output, message):
    with pytest.raises(JobError, match=message):
        disk_job(**output).take_output()
    assert not disk.root.exists()
