"""A full disk or too few file descriptors ends a job soon, with the place and the remedy."""

import resource
import subprocess

import pytest
import yaml

from tests.support.jobs import MAPREDUCE

LARGE = """
    import os

    def mapper(offset, line):
        for number in range(3000):
            yield number, os.urandom(500).hex()
"""
SHUFFLED = [{"mapper": {"function": "mapper"}, "reducer": {"builtin": "identity"}}]


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def small_home(small_disk, monkeypatch):
    monkeypatch.setenv("MAPREDUCE_HOME", str(small_disk))
    return small_disk


@pytest.fixture(autouse=True)
def _input(jobs):
    jobs.write({"in": "line\n"})


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2 << 20))


def test_prints_that_fill_the_home_end_the_run(jobs, small_home):
    code = """
        import time

        def mapper(offset, line):
            while True:
                print("chatter " * 10_000)
                time.sleep(0.001)
    """
    result = jobs.start(code, processes=1).wait()
    result.failed("No space left", str(small_home), "MAPREDUCE_HOME")
    assert not result.output.exists()
    # The same job has room again, since a new run drops the old logs.
    assert jobs.run(steps=[{}], processes=1).succeeded().lines == ["0\tline"]


@pytest.mark.parametrize("processes", [0, 1])
def test_a_home_that_is_full_from_the_start(jobs, small_home, processes):
    fill(small_home)
    result = jobs.run(LARGE, processes=processes)
    result.failed("No space left", str(small_home), "MAPREDUCE_HOME")
    assert not result.output.exists()


@pytest.mark.parametrize("processes", [0, 1])
def test_a_full_scratch_disk(jobs, small_home, processes):
    result = jobs.run(LARGE, steps=SHUFFLED, processes=processes)
    result.failed("No space left", str(small_home), "MAPREDUCE_HOME")
    assert len(result.status.failures) <= 3 and not result.output.exists()


@pytest.mark.parametrize("form", ["text", "parquet"])
def test_a_full_output_disk(jobs, small_disk, form):
    result = jobs.run(LARGE, output={"path": "disk/out", "format": form})
    result.failed(f"No space left on device: {small_disk}/out/", "another disk")
    assert len(result.status.failures) == 3 and not result.output.exists()


def test_an_output_disk_that_is_full_from_the_start(jobs, small_disk):
    fill(small_disk)
    jobs.run(LARGE, output={"path": "disk/out"}).failed(f"{small_disk}/out/", "another disk")


def test_a_task_with_too_few_descriptors(jobs):
    code = """
        import resource

        def mapper(offset, line):
            resource.setrlimit(resource.RLIMIT_NOFILE, (4, 4))
            yield offset, line
    """
    result = jobs.run(code, steps=SHUFFLED, processes=1)
    result.failed("Too many open files: /", "ulimit -n")
    assert not result.output.exists()


def test_a_home_with_room_for_no_more_files(jobs, small_home):
    subprocess.run(["mount", "-o", "remount,nr_inodes=2", small_home], check=True)
    with pytest.raises(OSError, match=f"No space left on device: {small_home}.*MAPREDUCE_HOME"):
        jobs.run(LARGE)


def test_a_run_with_too_few_descriptors(jobs):
    (jobs.folder / "job.yaml").write_text(yaml.safe_dump(jobs.manifest(LARGE, steps=SHUFFLED)))
    ended = subprocess.run(
        [*MAPREDUCE, "run", jobs.folder / "job.yaml", "--workers", "2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (14, 14)),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1 and "ulimit -n" in ended.stderr, ended.stderr


def test_a_mount_that_cannot_rename(jobs):
    """Such mounts need FUSE, so the slot's own call gives their answer."""
    code = """
        import errno, os

        def refuse(source, target):
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS), source, None, target)

        def mapper(offset, line):
            os.rename = refuse
            yield offset, line
    """
    result = jobs.run(code, processes=1).failed("out/", "committed by renaming", "s3://")
    assert {failure.cause for failure in result.status.failures} == {"fatal"}
