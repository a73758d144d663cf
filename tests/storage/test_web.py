import pytest

from mapreduce.errors import JobError
from mapreduce.spec.paths import Location
from tests.support.web import Answer

ECHO = "def mapper(_, line): yield line, None"
LINES = [f"line {number}" for number in range(300)]


@pytest.mark.parametrize(("ranges", "tasks"), [(True, 3), (False, 1)])
def test_a_file_is_split_only_if_its_server_has_ranges(jobs, site, ranges, tasks):
    site.offers = {"ranges": ranges}
    site.write({"file": "\n".join(LINES).encode()})
    result = jobs.run(ECHO, inputs=[{"path": f"{site.path}/file", "splitSize": 1000}]).succeeded()
    assert (result.lines, result.status.steps[0].map.total) == (LINES, tasks)


def test_urls_that_differ_only_in_their_queries_are_different_files(jobs, site):
    site.server.intercept = lambda request, _: Answer(200, request.target[-1].encode())
    jobs.write({"urls": f"{site.path}/get?id=1\n{site.path}/get?id=2\n"})
    assert jobs.run(ECHO, inputs=[{"list": "urls"}]).succeeded().lines == ["1", "2"]


def test_retry_after_is_obeyed(storage, site, pauses):
    site.server.intercept = lambda request, answer: (
        answer(request) if pauses else Answer(429, headers={"Retry-After": "7"})
    )
    assert storage.find(Location.parse(f"{site.path}/absent")) is None and pauses == [7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a\nabsent\n", "line 2 of paths: in/absent is no file"),
        (b"../paths", "neither a URL nor a path below in"),
        (b"node:///etc/hosts", "neither a URL"),
        (b"ftp://host/a?sig=1", "ftp:// is not supported"),
        (b"a\nhttp://127.0.0.1:1/a", "mixes URLs and files"),
        (b"\n", "names no files"),
        (b"\xff", "not UTF-8"),
        (b"out/part-00000", "which is in output.path"),
    ],
)
def test_a_wrong_list_is_refused(jobs, text, message):
    jobs.write({"paths": text, "in/a": "a", "in/out/part-00000": "b"})
    inputs = [{"path": "in", "list": "paths"}]
    jobs.run(ECHO, inputs=inputs, output={"path": "in/out"}).failed("inputs[0].list", message)


def test_a_repository_is_read_at_one_commit(storage, hub):
    hub.write({"a": b"old", "b": b"old"})
    files = storage.list(f"{hub.path}/a")
    hub.write({"a": b"newer", "b": b"newer"})
    files += storage.list(f"{hub.path}/b*") + storage.list(f"{hub.path}@2/b")
    assert [source.read() for source in map(storage.open, files)] == [b"old", b"old", b"newer"]
    assert {r.headers["Authorization"] for r in hub.server.requests} == {"Bearer hf_secret"}
    with pytest.raises(JobError, match=r"hf://owner/absent.*no such repository"):
        storage.list("hf://owner/absent")


def test_a_repository_is_fetched_as_a_folder(jobs, hub):
    hub.write({".gitattributes": b"", "onnx/model": b"weights", "in": b"x"})
    code = "def mapper(*_): yield open('model/onnx/model').read(), None"
    result = jobs.run(code, inputs=[{"path": f"{hub.path}/in"}], files={"model": hub.path})
    assert result.succeeded().lines == ["weights"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("https://me:secret@host/a", "may not hold a user"),
        ("https://?sig=secret", "lacks a name"),
        ("https://host/../a?sig=secret", r"may not contain '\.\.'"),
        ("hf://datasets/owner", "must start hf://OWNER/MODEL"),
        ("abfss://container@account.example.com/a", "CONTAINER@ACCOUNT.dfs"),
    ],
)
def test_a_wrong_url_is_refused_without_its_secret(path, message):
    with pytest.raises(ValueError, match=message) as refusal:
        Location.parse(path)
    assert "secret" not in str(refusal.value)
