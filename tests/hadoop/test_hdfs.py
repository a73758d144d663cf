"""Jobs on a real HDFS with high availability and three DataNodes."""

import itertools
import socket
from functools import partial

import pytest
from typer.testing import CliRunner

from mapreduce.errors import JobError
from mapreduce.protocol.settings import Mounts
from mapreduce.storage import Storage
from mapreduce_operator.cli.app import app
from tests.cache.daily import Daily, day, lines
from tests.output import test_commit, test_existing, test_interrupted, test_ownership
from tests.output.jobs import Job
from tests.support.hadoop.hdfs import BLOCK, HdfsFolder, MiniHdfs
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.hadoop, pytest.mark.xdist_group("hadoop")]

LINES = [b"%07d %s\n" % (number, b"x" * (number % 150)) for number in range(50_000)]
TEXT = b"".join(LINES)
BLOCKS = -(-len(TEXT) // BLOCK)
COPY = {"steps": [{"mapper": {"function": "mapper"}}]}
COPIER = "def mapper(offset, line):\n    yield None, line"
_folders = itertools.count()


@pytest.fixture(scope="module")
def hdfs(tmp_path_factory):
    with MiniHdfs(tmp_path_factory.mktemp("hdfs")) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _site(hdfs, tmp_path, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", hdfs.configure(tmp_path / "site"))


@pytest.fixture
def new_folder(hdfs):
    return lambda: HdfsFolder(hdfs.client, f"/tests/{next(_folders)} a%20+é")


@pytest.fixture
def folder(new_folder):
    return new_folder()


@pytest.fixture
def source(new_folder):
    return new_folder()


@pytest.fixture
def job(folder, tmp_path):
    return partial(Job, folder, tmp_path)


@pytest.fixture
def datanodes(hdfs):
    yield hdfs.ask("datanodes").split()
    hdfs.ask("restart")


@pytest.fixture
def no_web(hdfs, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        web = [name for name in hdfs.properties if "http" in name]
        hdfs.configure(tmp_path / "site", **dict.fromkeys(web, "{}:{}".format(*deaf.getsockname())))
        yield


def paths(source, folder, **options):
    return {"inputs": [{"path": source.path, **options}], "output": {"path": folder.path}}


def joined(status, folder):
    assert status.phase == "Succeeded", status.message
    files = folder.read()
    assert files.pop("_SUCCESS") and not folder.leftovers()
    return b"".join(files.values())


def storage_on(node, datanodes):
    host_nodes = {address: f"node-{number}" for number, address in enumerate(datanodes)}
    return Storage(Mounts("/"), node, None, host_nodes)


@pytest.mark.soak
def test_a_cache(jobs, new_folder):
    daily, cache = Daily(jobs), new_folder()
    daily.spec = {"cache": {"path": cache.path}}
    daily.add(2)
    daily.run()
    jobs.write({day(1): lines(1)})
    assert daily.check() == {day(1), "reducer"}
    assert daily.check() == set()
    cleared = CliRunner().invoke(app, ["cache", cache.path, "--clear"])
    assert cleared.exit_code == 0, cleared.output
    assert daily.check() == {day(1), day(2), "reducer"}


class TestCommit:
    """What holds for every store."""

    test_second_job = staticmethod(
        test_ownership.test_a_second_job_is_told_the_owner_and_touches_nothing
    )
    test_race = staticmethod(test_ownership.test_one_of_several_jobs_that_start_at_once_wins)
    test_take_over = staticmethod(
        test_ownership.test_an_ended_owner_is_replaced_and_can_no_longer_commit
    )
    test_abandon = staticmethod(test_ownership.test_abandon_removes_sealed_stages_and_uploads)
    test_hidden = staticmethod(test_commit.test_nothing_shows_before_the_commit)
    test_failure = staticmethod(test_commit.test_a_failed_attempt_leaves_nothing)
    test_late = staticmethod(
        test_commit.test_an_attempt_that_finishes_after_the_commit_leaves_nothing
    )
    test_replace = staticmethod(test_commit.test_replace_retires_old_parts_and_nothing_else)
    test_folders = staticmethod(
        test_commit.test_replace_folders_keeps_the_folders_that_were_not_written
    )


@pytest.mark.soak
class TestExistingOutput:
    test_advice = staticmethod(
        test_existing.test_a_second_run_with_folders_is_advised_to_replace_only_its_own
    )
    test_foreign_part = staticmethod(
        test_existing.test_replace_folders_refuses_such_a_part_only_where_it_writes
    )
    test_columns = staticmethod(
        test_existing.test_replace_folders_refuses_other_columns_than_it_keeps
    )
    test_inner = staticmethod(test_existing.test_a_job_may_not_write_into_an_output_below_its_own)
    test_outer = staticmethod(
        test_existing.test_a_job_may_not_replace_a_subfolder_of_another_output
    )
    test_recovery = staticmethod(test_interrupted.test_the_next_run_first_makes_the_output_whole)


def test_splits_follow_blocks_and_every_line_is_read_once(jobs, source, folder):
    source.write({"deep/big": TEXT, "empty": b"", "_skipped": b"no\n"})
    status = jobs.run(COPIER, **COPY, **paths(source, folder, splitSize="64Mi")).status
    assert joined(status, folder) == TEXT
    assert status.steps[0].map.total == BLOCKS + 1


def test_steps_side_files_and_the_default_name_service(jobs, source, folder):
    source.write({"in/a.txt": b"a b\nb\n", "in/b.log": b"no\n", "words.awk": b"{ print $NF }"})
    status = jobs.run(
        files={"words.awk": f"{source.path}/words.awk"},
        inputs=[{"path": f"hdfs://{source.root}/*/*.txt"}],
        steps=[{"mapper": {"command": "awk -f words.awk"}}, {"reducer": {"command": "uniq -c"}}],
        output={"path": folder.path},
    ).status
    assert joined(status, folder).split() == [b"2", b"b"]


def test_streaming_finds_plain_paths_on_the_default_file_system(source, folder):
    source.write({"a": b"b\na\n"})
    words = ["streaming", "-input", source.root, "-output", folder.root, "-mapper", "cat"]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0, result.output
    assert folder.read()["part-00000"] == b"a\t\nb\t\n"


def test_input_and_output_may_not_overlap_under_two_spellings(jobs, source):
    source.write({"a": b"a\n"})
    output = {"path": f"hdfs://{source.root}/out"}
    jobs.run(COPIER, inputs=[{"path": source.path}], output=output).failed("contain each other")


def test_a_user_without_permission_is_told_so(jobs, source, folder, monkeypatch):
    source.write({"a": b"a\n"})
    monkeypatch.setenv("HADOOP_USER_NAME", "visitor")
    message = jobs.run(COPIER, **paths(source, folder)).failed().status.message
    assert message.startswith(f"cannot make the folder {folder.path}"), message
    assert "user=visitor" in message and "HADOOP_USER_NAME" in message


def test_a_file_that_is_replaced_or_removed_fails_and_one_that_grows_does_not(hdfs, source):
    source.write(dict.fromkeys(("grown", "removed", "replaced"), b"old\n"))
    storage = storage_on("here", [])
    grown, removed, replaced = storage.list(source.path)
    with hdfs.client.append(f"{source.root}/grown") as file:
        assert storage.open(grown).read() == b"old\n"
        file.write(b"more\n")
    hdfs.client.delete(f"{source.root}/removed")
    source.write({"replaced": b"new\n"})
    assert storage.open(grown).read() == b"old\n"
    for file, how in (removed, "removed was removed"), (replaced, "replaced changed"):
        with pytest.raises(JobError, match=how):
            storage.open(file).read()


def test_a_block_is_read_through_the_datanode_on_the_readers_node(hdfs, source, datanodes):
    source.write({"big": TEXT}, replicas=2)
    [file] = storage_on("node-0", datanodes).list(source.path)
    assert [len(block.nodes) for block in file.hdfs_blocks] == [2] * BLOCKS

    def local_bytes(node, block):
        storage = storage_on(node, [])
        with storage.open(file) as opened:
            opened.seek(block.offset)
            assert opened.read(block.length) == TEXT[block.offset :][: block.length]
        assert storage.local_bytes + storage.remote_bytes == block.length
        return storage.local_bytes

    for block, node in itertools.product(file.hdfs_blocks, ("node-0", "node-1", "node-2")):
        assert local_bytes(node, block) == (block.length if node in block.nodes else 0)
    first = file.hdfs_blocks[0]
    hdfs.ask(f"stop {first.datanodes[0]}")
    assert [local_bytes(node, first) for node in first.nodes] == [0, first.length]


@pytest.mark.usefixtures("no_web")
def test_without_webhdfs_only_locality_is_lost(jobs, source, folder, datanodes):
    source.write({"big": TEXT})
    assert joined(jobs.run(COPIER, **paths(source, folder)).status, folder) == TEXT
    storage = storage_on("node-0", datanodes)
    [file] = storage.list(source.path)
    assert [block.nodes for block in file.hdfs_blocks] == [()] * BLOCKS
    assert "without regard to locality" in storage.warnings[0]


def held_job(jobs, source, folder):
    """Copies the input, and stops in the middle of its second block until `go` exists."""
    code = f"""
        import os, pathlib, time
        def mapper(offset, line):
            if line.startswith("0020000"):
                pathlib.Path("{jobs.folder}/held").touch()
                while not os.path.exists("{jobs.folder}/go"):
                    time.sleep(0.01)
            yield None, line
    """
    running = jobs.start(code, processes=1, **paths(source, folder))
    wait_until((jobs.folder / "held").exists, "the job to be under way", timeout=120)
    return running


@pytest.mark.soak
def test_a_job_survives_the_loss_of_a_datanode(jobs, hdfs, source, folder, datanodes):
    source.write({"big": TEXT}, replicas=2)
    running = held_job(jobs, source, folder)
    hdfs.ask(f"stop {datanodes[0]}")
    jobs.write({"go": ""})
    assert joined(running.wait().status, folder) == TEXT


@pytest.mark.soak
def test_a_job_survives_a_failover(jobs, hdfs, source, folder):
    source.write({"big": TEXT})
    running = held_job(jobs, source, folder)
    hdfs.ask("failover")
    jobs.write({"go": ""})
    assert joined(running.wait().status, folder) == TEXT


@pytest.mark.soak
def test_a_missing_block_fails_the_job_by_name(jobs, hdfs, source, folder, datanodes):
    source.write({"fragile": b"a\n"}, replicas=1)
    [file] = storage_on("node-0", datanodes).list(source.path)
    hdfs.ask(f"stop {file.hdfs_blocks[0].datanodes[0]}")
    jobs.run(COPIER, **paths(source, folder)).failed(f"{source.path}/fragile", "block at offset 0")
    assert not folder.read()

    hdfs.ask(f"bury {file.hdfs_blocks[0].datanodes[0]}")
    with pytest.raises(JobError, match="fragile has lost the block at offset 0"):
        storage_on("node-0", datanodes).list(source.path)
    jobs.run(COPIER, **paths(source, folder)).failed("fragile has lost the block at offset 0")
