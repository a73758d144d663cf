import json

import pytest

from mapreduce.errors import JobError

A, B = [("a", 1)], [("b", 2)]
TWO_STEPS = [{}, {}]


def test_nothing_shows_before_the_commit(job, folder):
    writing = job().stage_parts(A, [], B)
    assert all(name.startswith("_temporary/") for name in folder.read())
    writing.seal(3)
    assert json.loads(folder.read()["_SUCCESS"]) == {"uid": writing.uid}
    assert writing.committed() == {
        "part-00000": b"a\t1\n",
        "part-00001": b"",
        "part-00002": b"b\t2\n",
    }


def test_only_the_winner_with_the_right_digest_is_published(job):
    racing = job().take_output()
    racing.write(0, [("old maps", 1)], worker="w1", digest=5)
    racing.write(0, [("winner", 1)], worker="w1", digest=7)
    racing.write(0, [("loser", 1)], worker="w2", digest=7)
    killed = racing.part(0, worker="w3")
    killed.write(["killed"], [1])
    racing.seal(["w1"], digest=7)
    assert racing.committed() == {"part-00000": b"winner\t1\n"}


def test_a_failed_attempt_leaves_nothing(job, folder):
    failing = job(compression="gzip").take_output()
    before = folder.read()
    with pytest.raises(ZeroDivisionError), failing.part(0) as part:
        part.write(["a"], [1])
        raise ZeroDivisionError
    assert folder.read() == before


def test_a_seal_or_planning_after_the_commit_changes_nothing(job):
    done = job()
    files = done.run(A)
    done.seal(1)
    done.take_output()
    done.abandon()
    assert done.committed() == files


def test_an_attempt_that_finishes_after_the_commit_leaves_nothing(job):
    done = job().stage_parts(A)
    with pytest.raises((JobError, OSError)), done.part(0, worker="late") as late:
        late.write(["late"], [1])
        done.seal(1)
        late.finish(0, b"")
    with pytest.raises(JobError, match="no longer holds"):
        done.write(0, B, worker="later")
    assert done.committed() == {"part-00000": b"a\t1\n"}


def test_a_missing_receipt_fails_before_anything_is_replaced(job):
    old = job()
    files = old.run(A)
    new = job(ifExists="replace").stage_parts(B)
    with pytest.raises(JobError, match="what w0 wrote for task 1"):
        new.seal(2)
    new.abandon()
    assert old.committed() == files


def test_a_part_that_was_cut_short_fails_the_commit(disk_job, disk):
    damaged = disk_job().stage_parts(A)
    (staged,) = (name for name, data in disk.read().items() if data == b"a\t1\n")
    disk.write({staged: b"a"})
    with pytest.raises(JobError, match=r"part-00000 .* removed or changed"):
        damaged.seal(1)


def test_replace_retires_old_parts_and_nothing_else(job, folder):
    others = {"notes.txt": b"n", "other/_SUCCESS": b"", "other/part-00000": b"o", "parts.csv": b"p"}
    old = [
        "_SUCCESS",
        "part-00000",
        "part-r-00007.gz",
        "d=1/part-00000",
        "_skipped/part-00000.jsonl",
    ]
    folder.write(others | dict.fromkeys(old, b"old"))
    assert job(ifExists="replace").run(A) == others | {"part-00000": b"a\t1\n"}


def test_replace_folders_keeps_the_folders_that_were_not_written(job):
    def by_key(key, value):
        return f"day={key}"

    job(sort_into=by_key).run(A, [("a", 2), ("b", 2)])
    assert job(sort_into=by_key, ifExists="replaceFolders").run([("a", 3), ("c", 3)]) == {
        "day=a/part-00000": b"a\t3\n",
        "day=b/part-00001": b"b\t2\n",
        "day=c/part-00000": b"c\t3\n",
    }


def test_parts_that_appear_during_the_job_are_not_overwritten(job, folder):
    late = job().stage_parts(A)
    folder.write({"part-00000": b"theirs"})
    with pytest.raises(JobError, match="ifExists"):
        late.seal(1)
    late.abandon()
    assert folder.read() == {"part-00000": b"theirs"}


def test_a_file_where_a_subfolder_must_go_fails_and_loses_nothing(disk_job, disk):
    before = {"_SUCCESS": b"", "a": b"mine", "part-00000": b"old"}
    disk.write(before)
    blocked = disk_job(ifExists="replace", sort_into=lambda key, _: key).stage_parts(A)
    with pytest.raises(JobError, match="out/a is a file"):
        blocked.seal(1)
    blocked.abandon()
    assert disk.read() == before


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ({}, {"part-00000": b""}),
        ({"format": "csv"}, {"part-00000.csv": b"key,value\n"}),
        ({"sort_into": lambda key, _: key}, {}),
    ],
)
def test_a_stage_with_no_tasks_commits(job, output, expected):
    assert job(**output).run() == expected


def test_a_later_step_reads_the_winners_in_part_order(job):
    piped = job(steps=TWO_STEPS).stage_parts([("first", 1)], [("second", 1)])
    piped.write(0, [("loser", 1)], worker="w1")
    piped.seal(2, last=False)
    piped.seal(["w1", "w0"], last=False)
    first, second = piped.sealed(0)
    assert b"first" in first and b"second" in second
    assert piped.at(1, 1).run(B) == {"part-00000": b"b\t2\n"}


def test_rounds_keep_only_what_may_be_read_and_every_skipped_record(job, folder):
    looping = job(steps=[{"repeat": {"max": 9, "while": "moved"}}]).take_output()
    for number in range(4):
        looping.at(number, 0, number).write(0, [(f"round{number}", 1)], skipped=b"%d\n" % number)
        looping.write(1, [], skipped=b"more\n" * (number == 0))
        if number < 3:
            looping.seal(2, last=False)
    assert b"round2" in looping.sealed(0)[0]
    assert b"round1" in looping.sealed(0, before_round=2)[0]
    assert not any(b"round0" in data for data in folder.read().values())
    looping.seal(2)
    assert looping.committed() == {
        "_skipped/part-00000.jsonl": b"0\nmore\n",
        "_skipped/part-00001.jsonl": b"1\n",
        "_skipped/part-00002.jsonl": b"2\n",
        "_skipped/part-00003.jsonl": b"3\n",
        "part-00000": b"round3\t1\n",
        "part-00001": b"",
    }


def test_a_retry_finds_sealed_stages_and_redoes_the_one_that_could_not_commit(job):
    failing = job(steps=TWO_STEPS, format="parquet").stage_parts(A, skipped=b"bad\n")
    failing.seal(1, last=False)
    kept = failing.sealed(0)
    failing.at(1, 1).stage_parts(A, [("b", "text")])
    with pytest.raises(JobError, match="column 'value'"):
        failing.seal(2)
    failing.abandon(keep_sealed=True)
    assert failing.retried().take_output().sealed(0) == kept
    assert list(failing.run(A, B)) == [
        "_skipped/part-00000.jsonl",
        "part-00000.parquet",
        "part-00001.parquet",
    ]


def test_a_retry_may_seal_afresh_a_stage_whose_seal_was_never_reported(job):
    retrying = job(steps=TWO_STEPS).stage_parts([("before", 1)])
    retrying.seal(1, last=False)
    retrying.abandon(keep_sealed=True)
    retrying.retried().stage_parts([("after", 1)]).seal(1, last=False)
    assert b"after" in retrying.sealed(0)[0]


def test_a_retry_after_the_commit_succeeds(job):
    done = job()
    files = done.run(A)
    assert done.retried().run(A) == files


def test_a_clean_up_from_before_a_retry_leaves_the_retry_alone(job):
    retrying = job().take_output()
    first_spec = retrying.spec
    retrying.abandon(keep_sealed=True)
    retry_spec = retrying.retried().stage_parts(A).spec
    retrying.spec = first_spec
    retrying.abandon(keep_sealed=True)
    retrying.spec = retry_spec
    retrying.seal(1)
    assert retrying.committed() == {"part-00000": b"a\t1\n"}
