"""What holds on every store that is reached over a network."""

import gzip
import logging
import random
import subprocess
import sys

import pytest

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.spec.paths import Location
from mapreduce.storage.cloud import azure_store, cloud_store, gcs_store
from mapreduce.storage.globs import Glob
from mapreduce_operator.client.output_files import files_in_storage
from mapreduce_operator.client.store_copy import copy
from tests.cli.shell import Shell
from tests.output.jobs import DiskFolder, Job
from tests.slices.costly import costly, numbers, repeated
from tests.support.clouds import use
from tests.support.web import Answer, forwarding_to, serving

DATA = random.Random(1).randbytes(300_000)
CLOUDS = ["gcs", "azure"]
WRITABLE = ["bucket", *CLOUDS]
COUNT = """
    def mapper(_, line):
        yield line + open("suffix").read(), 1
    def reducer(word, counts):
        yield word, sum(counts)
"""


def on(*stores):
    return pytest.mark.parametrize("folder", stores, indirect=True)


@pytest.fixture
def front(folder, monkeypatch):
    """The server that the store's requests reach first."""
    if folder.path.startswith(("http", "hf")):
        yield folder.server
        return
    with serving(forwarding_to(folder.server.endpoint)) as proxy:
        use(monkeypatch, folder.server.environment(proxy.url))
        yield proxy


def fetched(storage, path):
    with storage.open(storage.find(Location.parse(path))) as source:
        return source.read()


@on(*WRITABLE, "site", "hub")
def test_a_job_reads_a_list_of_paths_and_its_files(jobs, folder):
    paths = f"b.gz\r\n\n{folder.path}/in/a.txt\nb.gz\n".encode()
    folder.write({"in/a.txt": b"x\ny\n", "in/b.gz": gzip.compress(b"y\n"), "in/c": b"unlisted\n"})
    folder.write({"in/paths.gz": gzip.compress(paths), "suffix": b"!"})
    inputs, files = [{"list": f"{folder.path}/in/paths.gz"}], {"suffix": f"{folder.path}/suffix"}
    assert jobs.run(COUNT, inputs=inputs, files=files).succeeded().lines == ["x!\t1", "y!\t2"]


@on(*WRITABLE, "site", "hub")
def test_cat_and_cp_read(folder, mounts, tmp_path):
    folder.write({"a/file": DATA})
    source = Location.parse(f"{folder.path}/a/file")
    found = files_in_storage(mounts, source, is_output=False)
    assert [content.read() for _, content in found] == [DATA]
    assert copy(source, Location.parse(f"{tmp_path}/new/")) == (1, len(DATA))
    assert (tmp_path / "new" / "file").read_bytes() == DATA


@on(*WRITABLE)
def test_cp_copies_a_folder_there_and_back(folder, tmp_path):
    files = {"_SUCCESS": b"", "a/.b é": b"1", "c": DATA}
    DiskFolder(tmp_path / "out").write(files)
    copy(Location.parse(str(tmp_path / "out")), Location.parse(folder.path))
    assert folder.read() == files
    copy(Location.parse(folder.path), Location.parse(str(tmp_path / "back")))
    assert DiskFolder(tmp_path / "back").read() == files


@on(*WRITABLE)
def test_a_copy_that_fails_leaves_the_old_file(folder, site):
    folder.write({"file": b"old"})
    site.write({"file": DATA})
    site.server.intercept = lambda request, answer: (
        answer(request) if request.headers["Range"] == "bytes=0-0" else Answer(403)
    )
    with pytest.raises(JobError, match="403"):
        copy(Location.parse(f"{site.path}/file"), Location.parse(f"{folder.path}/file"))
    assert folder.read() == {"file": b"old"}


def test_the_commands_go_from_one_cloud_to_the_other(gcs, azure, jobs):
    gcs.write({"in/a": b"x\ny\nx\n", "suffix": b"!"})
    paths = {"inputs": [{"path": f"{gcs.path}/in"}], "files": {"suffix": f"{gcs.path}/suffix"}}
    status = jobs.run(COUNT, processes=1, output={"path": azure.path}, **paths).status
    assert status.phase == "Succeeded", status.message
    shell = Shell(jobs.folder)
    assert "copied 2 files" in shell("cp", azure.path, f"{gcs.path}/copy").err
    assert shell("cat", f"{gcs.path}/copy").lines == ["x!\t2", "y!\t1"]


@on(*WRITABLE)
def test_finished_records_outlive_a_failed_job(jobs, folder):
    code = """
def mapper(key, line):
    pay(f"map {line}", 0.008)
    assert line != "19" or exists("mended")
    yield line, None
"""
    jobs.write({"in/a": numbers(20)})
    jobs.run(costly(jobs, code), output={"path": folder.path}).failed("AssertionError")
    jobs.write({"mended": ""})
    assert jobs.run(costly(jobs, code), output={"path": folder.path}).status.phase == "Succeeded"
    assert repeated(jobs) == {"map 19"}
    assert list(folder.read()) == ["_SUCCESS", "part-00000"]


@on(*CLOUDS, "site", "hub")
def test_throttling_and_dropped_connections_are_retried(storage, folder, front, pauses):
    def broken_off(request, answer):
        whole = answer(request)
        whole.breaks_off = bool(whole.body)
        return whole

    def failing(request, answer):
        turn = len(front.requests) % 4
        faults = [answer, lambda _: Answer(429), lambda _: None, lambda r: broken_off(r, answer)]
        return faults[turn](request)

    folder.write({"file": DATA})
    front.intercept = failing
    assert fetched(storage, f"{folder.path}/file") == DATA
    assert pauses
    pauses.clear()
    front.intercept = lambda *_: Answer(503)
    with pytest.raises(InfrastructureError, match=f"cannot read {folder.path.rstrip('/')}"):
        fetched(storage, f"{folder.path}/other/file")
    assert len(pauses) == 6 and pauses[-1] > 4 * pauses[0]


@on(*CLOUDS)
def test_a_commit_outlives_lost_answers(folder, front, tmp_path, pauses):
    seen = set()

    def lose_each_first_answer(request, answer):
        answered, change = answer(request), (request.method, request.target)
        if request.method in ("GET", "HEAD") or change in seen:
            return answered
        return seen.add(change)

    folder.write({"part-00000": b"old", "part-00001": b"old", "_SUCCESS": b""})
    front.intercept = lose_each_first_answer
    assert Job(folder, tmp_path, ifExists="replace").run([("a", 1)]) == {"part-00000": b"a\t1\n"}
    assert len(pauses) > 10


@pytest.mark.parametrize(
    ("folder", "right"),
    [("gcs", "objects.get"), ("azure", "Data Reader"), ("site", "signature"), ("hub", "HF_TOKEN")],
    indirect=["folder"],
)
def test_a_refusal_names_the_path_and_the_right(storage, folder, front, right, pauses):
    front.intercept = lambda *_: Answer(403)
    with pytest.raises(JobError, match=f"cannot read {folder.path}.*{right}"):
        fetched(storage, f"{folder.path}/file")
    assert not pauses


@on(*CLOUDS)
def test_a_missing_bucket_is_named(storage, folder):
    path = f"{folder.server.scheme}://absent/in"
    with pytest.raises(JobError, match=f"cannot list {path}"):
        storage.list(path)


@on(*CLOUDS)
def test_listings_are_paged(storage, folder, monkeypatch):
    for module in (gcs_store, azure_store):
        monkeypatch.setattr(module, "PAGE_SIZE", 2)
    folder.write(dict.fromkeys("abcde", b""))
    store, path = storage.locate(folder.path)
    assert store.names(path) == [e.path for e in store.walk(path, Glob(path).wants)] == [*"abcde"]


@on(*WRITABLE)
def test_conditional_writes(storage, folder):
    store, path = storage.locate(f"{folder.path}/file")
    assert store.put_new(path, b"1") and not store.put_new(path, b"2")
    first = store.stat(path).version
    assert not store.swap(path, b"2", b"3") and store.swap(path, b"1", b"3")
    assert not store._put_if(path, b"4", first) and store.get(path) == b"3"
    assert store.swap(path, b"3", None) and store.get(path) is None


@on(*CLOUDS)
def test_a_large_part_goes_in_chunks_and_the_commit_sends_none(
    folder, front, tmp_path, monkeypatch
):
    for module in (cloud_store, gcs_store):
        monkeypatch.setattr(module, "CHUNK_BYTES", 256 * 1024)
    job = Job(folder, tmp_path, format="raw").stage_parts([(None, DATA * 2)])
    assert max(len(request.body) for request in front.requests) <= 256 * 1024
    front.requests.clear()
    job.seal(1)
    assert sum(len(request.body) for request in front.requests) < 10_000
    assert job.committed() == {"part-00000": DATA * 2}


@on("site", "hub")
def test_no_signature_or_token_is_shown(jobs, storage, folder, caplog, pauses):
    folder.write({"file": b"x\n", "suffix": b"!"})
    query = "?sig=secret" if folder.path.startswith("http") else ""
    paths = {"inputs": [{"path": f"{folder.path}/file{query}"}]}
    paths["files"] = {"suffix": f"{folder.path}/suffix{query}"}
    caplog.set_level(logging.DEBUG, "urllib3")
    results = [jobs.run(COUNT, **paths).succeeded()]
    results.append(jobs.run("def mapper(k, v): raise ValueError", name="bug", **paths).failed())
    last = getattr(folder, "content", folder.server)
    assert all("secret" in request.target for request in last.requests)
    assert not any("Authorization" in request.headers for request in last.requests)
    last.intercept = lambda *_: Answer(403)
    results.append(jobs.run(COUNT, name="refused", **paths).failed("403"))
    last.shutdown()
    last.server_close()
    last.intercept = lambda *_: None
    with pytest.raises(InfrastructureError) as down:
        fetched(storage, paths["inputs"][0]["path"])
    shown = [f"{result.status.model_dump_json()} {result.log}" for result in results]
    assert "/file" in caplog.text and "secret" not in f"{shown} {caplog.text} {down.value}"


def test_a_stores_library_loads_only_when_a_path_needs_it():
    code = (
        "import sys, mapreduce.planning.plan_job, mapreduce.worker.run_task, mapreduce_operator.cli"
        "; print(*{'azure', 'google.auth', 'boto3', 'requests'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
