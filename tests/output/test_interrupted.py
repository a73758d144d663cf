"""Stops a real commit or clean-up before each of its changes to the store, one after another."""

import itertools
import json
from contextlib import suppress
from functools import partial

import pytest

from mapreduce.errors import InfrastructureError, JobError, OutputOwnedError
from mapreduce.output.opening import recover_output
from mapreduce.storage.cloud.azure_store import AzureStore
from mapreduce.storage.cloud.gcs_store import GcsStore
from mapreduce.storage.commit.by_copy import CopyCommitter
from mapreduce.storage.commit.by_rename import RenameCommitter
from mapreduce.storage.commit.by_upload import UploadCommitter
from mapreduce.storage.file_system import FileStore
from mapreduce.storage.object_store import ObjectStore
from mapreduce.storage.s3.s3_store import S3Store
from mapreduce.storage.s3.s3_upload import Upload
from mapreduce.storage.store import Store
from tests.output.jobs import DiskFolder, Job
from tests.support.soak import soak

OLD = {"_SUCCESS": b"", "gone/part-00005": b"old 5", "kept/part-00000": b"old 0", "notes": b"n"}
NEW = {"fresh/part-00001": b"fresh\t2\n", "kept/part-00000": b"kept\t1\n", "notes": b"n"}
CHANGES = {
    FileStore: ["put", "put_new", "swap", "remove", "move", "make_folder", "remove_if_empty"],
    S3Store: ["put_new", "swap", "remove"],
    Upload: ["complete"],
    GcsStore: ["put_new", "swap", "remove", "copy"],
    AzureStore: ["put_new", "swap", "remove", "copy"],
}


class Killed(BaseException):
    pass


def die():
    raise Killed


class Interrupter:
    def __init__(self, monkeypatch):
        self._countdown = None
        for kind, names in CHANGES.items():
            for name in names:
                monkeypatch.setattr(kind, name, self._counted(getattr(kind, name)))
        monkeypatch.setattr(ObjectStore, "each", Store.each)

    def _counted(self, change):
        def counted(*arguments, **options):
            if self._countdown is not None:
                self._countdown -= 1
                if self._countdown < 0:
                    self._countdown = None
                    self._interruption()
            return change(*arguments, **options)

        return counted

    def run(self, task, changes, interruption):
        """Whether the task got as far as the interruption. Only then may it fail."""
        self._countdown, self._interruption = changes, interruption
        try:
            task()
        except (Killed, JobError, InfrastructureError, OSError):
            if self._countdown is not None:
                raise
        interrupted, self._countdown = self._countdown is None, None
        return interrupted


QUICK_ON_DISK = pytest.mark.parametrize(
    "folder",
    ["disk", *(pytest.param(name, marks=pytest.mark.soak) for name in ("bucket", "gcs", "azure"))],
    indirect=True,
)


@pytest.fixture(params=["disk", "bucket", "gcs", pytest.param("azure", marks=pytest.mark.soak)])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def interrupter(monkeypatch):
    return Interrupter(monkeypatch)


@pytest.fixture
def ready_jobs(folder, tmp_path):
    """Endless jobs, numbered, each about to commit to a folder of its own."""

    def make(old=OLD):
        for number in itertools.count():
            own = (
                DiskFolder(folder.root / str(number))
                if isinstance(folder, DiskFolder)
                else folder / str(number)
            )
            own.write(old)
            job = Job(own, tmp_path, ifExists="replace", sort_into=lambda key, _: key)
            yield number, job.stage_parts([("kept", 1)], [("fresh", 2)])

    return make


def visible(job):
    return {name: data for name, data in job.folder.read().items() if "_temporary" not in name}


def assert_success_means_whole(job, old=OLD):
    files = visible(job)
    if "_SUCCESS" in files and files != old:
        assert job.uid.encode() in files.pop("_SUCCESS") and files == NEW


def assert_old_or_new(job, old=OLD):
    assert job.folder.read() == old or job.committed() == NEW
    assert not job.folder.leftovers()


@pytest.mark.parametrize("folder", ["disk", "bucket", soak("gcs"), soak("azure")], indirect=True)
def test_a_killed_commit_is_finished_by_its_repeat(ready_jobs, interrupter):
    for changes, job in ready_jobs():
        if not interrupter.run(lambda job=job: job.seal(2), changes, die):
            break
        assert_success_means_whole(job)
        job.seal(2)
        assert job.committed() == NEW
    assert changes > 8


@QUICK_ON_DISK
def test_a_committer_that_wakes_up_late_changes_nothing(ready_jobs, interrupter):
    for changes, job in ready_jobs():
        if not interrupter.run(lambda job=job: job.seal(2), changes, lambda job=job: job.seal(2)):
            break
        assert job.committed() == NEW


@pytest.mark.parametrize("folder", ["disk", soak("bucket"), "gcs", soak("azure")], indirect=True)
@pytest.mark.parametrize(
    "old", [OLD, pytest.param({"notes": b"n"}, marks=pytest.mark.soak)], ids=["replacing", "first"]
)
def test_clean_up_during_a_commit_leaves_one_whole_output(ready_jobs, interrupter, old):
    outcomes = set()
    for changes, job in ready_jobs(old):
        if not interrupter.run(lambda job=job: job.seal(2), changes, job.abandon):
            break
        assert_old_or_new(job, old)
        outcomes.add(visible(job) == old)
    assert outcomes == {True, False}


@pytest.mark.parametrize("folder", ["gcs"], indirect=True)
def test_a_copy_that_arrives_after_the_clean_up_leaves_no_stray_part(job, folder, monkeypatch):
    first = job().stage_parts([("a", 1)])

    def slow_copy(store, source, target, replacing, _):
        data = store.get(source)
        patched.undo()
        first.abandon()
        store.put(target, data, replacing)

    with monkeypatch.context() as patched:
        patched.setattr(GcsStore, "copy", slow_copy)
        with suppress(JobError):
            first.seal(1)
    assert first.committed() == {"part-00000": b"a\t1\n"}


@pytest.mark.parametrize("then", ["repeat", "clean-up"])
@QUICK_ON_DISK
def test_a_killed_commit_of_files_leaves_the_old_ones_or_the_new(
    folder, tmp_path, interrupter, then
):
    old, new = {"gone/a": b"1", "kept": b"2"}, {"fresh/b": b"3", "kept": b"4"}
    for changes in itertools.count():
        job = partial(Job, folder, tmp_path, format="files", ifExists="replace")
        job().run([*old.items()])
        killed = job().stage_parts([*new.items()])
        if not interrupter.run(partial(killed.seal, 1), changes, die):
            break
        killed.seal(1) if then == "repeat" else killed.abandon()
        files = folder.read()
        is_new = killed.uid.encode() in files.pop("_SUCCESS")
        assert json.loads(files.pop("_FILES"))["files"] == [*files]
        assert files == (new if is_new or then == "repeat" else old)
    assert changes > 8


@pytest.mark.parametrize("is_retry", [False, True])
def test_the_next_run_first_makes_the_output_whole(job, folder, monkeypatch, is_retry):
    folder.write(OLD)
    killed = job(ifExists="replace", sort_into=lambda key, _: key)
    killed.stage_parts([("kept", 1)], [("fresh", 2)])
    with monkeypatch.context() as stopping, pytest.raises(Killed):
        for kind in (RenameCommitter, UploadCommitter, CopyCommitter):
            stopping.setattr(kind, "_publish", lambda *_: die())
        killed.seal(2)
    half_done = folder.read()
    assert "_SUCCESS" not in half_done

    def recover(later, ended_owner=""):
        recover_output(later.context(), later.storage(), ended_owner)

    # Neither a repeat of its own planning nor a rival may disturb a job that is still running.
    recover(killed)
    with pytest.raises(OutputOwnedError):
        recover(job())
    assert folder.read() == half_done
    recover(killed.retried()) if is_retry else recover(job(), killed.uid)
    assert_old_or_new(killed)


@pytest.mark.parametrize("folder", ["disk"], indirect=True)
class TestOnAFileSystem:
    def test_clean_up_restores_the_old_parts_until_success_is_written(
        self, ready_jobs, interrupter
    ):
        for changes, job in ready_jobs():
            interrupter.run(lambda job=job: job.seal(2), changes, die)
            if job.uid.encode() in visible(job).get("_SUCCESS", b""):
                break
            job.abandon(keep_sealed=True)
            assert job.folder.read() == OLD
            assert job.retried().run([("kept", 1)], [("fresh", 2)]) == NEW

    def test_a_late_committer_leaves_the_next_jobs_output_alone(self, ready_jobs, interrupter):
        for changes, job in ready_jobs():
            heir = Job(job.folder, job.scratch, ifExists="replace", sort_into=lambda key, _: key)

            def take_over(job=job, heir=heir):
                heir.take_output(job.uid).run([("kept", 3)], [("fresh", 4)], [("gone", 5)])

            if not interrupter.run(lambda job=job: job.seal(2), changes, take_over):
                break
            assert list(heir.committed().values()) == [
                b"fresh\t4\n",
                b"gone\t5\n",
                b"kept\t3\n",
                b"n",
            ]

    def test_two_committers_in_step_agree(self, ready_jobs, interrupter):
        """One pauses, the other gets a little further and dies, and the first goes on."""
        jobs = ready_jobs()
        for pause, lead in itertools.product(range(3, 16), range(5, 16, 2)):
            _, job = next(jobs)

            def overtake(job=job, lead=lead):
                interrupter.run(lambda: job.seal(2), lead, die)

            interrupter.run(lambda job=job: job.seal(2), pause, overtake)
            assert job.committed() == NEW

    @pytest.mark.parametrize("second_worker", [False, True])
    def test_an_interrupted_roll_back_still_restores_the_old_parts(
        self, ready_jobs, interrupter, monkeypatch, second_worker
    ):
        move = FileStore.move
        monkeypatch.setattr(
            FileStore,
            "move",
            lambda store, source, target: (
                die()
                if target.endswith("_SUCCESS") and "restoring" not in source
                else move(store, source, target)
            ),
        )
        for changes, job in ready_jobs():
            with pytest.raises(Killed):
                job.seal(2)
            assert visible(job) == NEW
            if not interrupter.run(job.abandon, changes, job.abandon if second_worker else die):
                break
            assert_success_means_whole(job)
            job.abandon()
            assert job.folder.read() == OLD and not job.folder.leftovers()
        assert changes > 8
