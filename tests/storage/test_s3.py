import io
import os
import random
import socket
import threading

import pytest
from botocore.exceptions import ConnectionClosedError
from botocore.response import StreamingBody

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.storage.object_store import ObjectStore
from mapreduce.storage.s3 import s3_upload
from mapreduce.storage.s3.s3_client import client
from tests.input.harness import Planned
from tests.output.jobs import Job
from tests.support.s3 import READER


@pytest.fixture
def events(bucket):
    """Registers a boto3 event handler for the length of a test."""
    emitter, registered = client().meta.events, []

    def register(event, handler):
        emitter.register(event, handler)
        registered.append((event, handler))

    yield register
    for event, handler in registered:
        emitter.unregister(event, handler)


def test_listings_are_paged_and_folder_markers_are_not_files(storage, bucket, events):
    names = [f"{number}.txt" for number in range(7)]
    bucket.write(dict.fromkeys([*names, "marker/", "old_$folder$"], b""))
    events("provide-client-params.s3.ListObjectsV2", lambda params, **_: params.update(MaxKeys=2))
    assert [file.path for file in storage.list(bucket.path)] == [
        f"{bucket.path}/{n}" for n in names
    ]


def test_small_objects_are_fetched_together_and_read_in_order(bucket, tmp_path, events):
    bucket.write({f"{number}.txt": b"%d\n" % number for number in range(6)} | {"empty": b""})
    plan, everyone = Planned(tmp_path, bucket.path), threading.Barrier(6, timeout=60)
    events("after-call.s3.GetObject", lambda **_: everyone.wait())
    assert plan.values() == list("012345")


def test_a_request_that_fails_and_a_body_that_breaks_off_are_retried(storage, bucket, events):
    bucket.write({"a": b"whole"})
    (file,) = storage.list(bucket.path)
    requests = []

    def refuse_the_first(request, **_):
        requests.append(request)
        if len(requests) == 1:
            raise ConnectionClosedError(endpoint_url=request.url)

    def cut_the_second(parsed, **_):
        if len(requests) == 2:
            parsed["Body"] = StreamingBody(io.BytesIO(b"wh"), 5)

    events("before-send.s3.GetObject", refuse_the_first)
    events("after-call.s3.GetObject", cut_the_second)
    with storage.open(file) as source:
        assert source.read() == b"whole"
    assert len(requests) == 3


@pytest.mark.parametrize("fault", [None, "hang-up", "fork"])
def test_a_split_takes_one_request_and_outlives_its_stream(storage, bucket, events, fault):
    data, ranges = random.Random(0).randbytes(9 << 20), []
    bucket.write({"a": data})
    (file,) = storage.list(bucket.path)

    def cut_the_first(parsed, **_):
        ranges.append(parsed["ContentRange"])
        if fault == "hang-up" and len(ranges) == 1:
            parsed["Body"] = StreamingBody(io.BytesIO(parsed["Body"].read()[: 2 << 20]), len(data))

    events("after-call.s3.GetObject", cut_the_first)
    with storage.open(file) as source:
        source.will_read(0, len(data))

        def rest():
            return b"".join(iter(lambda: source.read(4096), b""))

        assert source.read(10) == data[:10]
        if fault == "fork":
            if (child := os.fork()) == 0:
                try:
                    os._exit(rest() != data[10:])
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
        assert rest() == data[10:]
    assert len(ranges) == (3 if fault == "hang-up" else 1)


def test_a_store_that_ignores_ranges_gives_no_wrong_bytes(storage, bucket, events):
    bucket.write({"a": bytes(3 << 20)})
    (file,) = storage.list(bucket.path)
    events("before-parameter-build.s3.GetObject", lambda params, **_: params.pop("Range"))
    with storage.open(file) as source, pytest.raises(JobError):
        source.will_read(source.seek(1 << 20), file.size)
        source.read(10)


def test_a_commit_moves_no_data_however_large_the_parts(bucket, tmp_path, events, monkeypatch):
    monkeypatch.setattr(s3_upload, "CHUNK_BYTES", 5 * 1024 * 1024)
    data = random.Random(1).randbytes(6 * 1024 * 1024)
    job = Job(bucket, tmp_path, format="raw", steps=[{}, {}]).stage_parts([(None, data)])
    job.seal(1, last=False)
    assert data in job.sealed(0)[0]
    job.at(1, 1).write(0, [(None, data)])
    calls = []

    def record(model, http_response, parsed, **_):
        calls.append((model.name, parsed.get("ContentLength", 0) * (model.name == "GetObject")))

    events("after-call.s3", record)
    job.seal(1)
    assert not [name for name, _ in calls if "Copy" in name]
    assert 0 < sum(size for _, size in calls) < 10_000
    assert job.committed() == {"part-00000": data}


@pytest.mark.parametrize("size", [10, 10 * 1024 * 1024 - 3, 6 * 1024 * 1024])
def test_a_part_that_may_be_rewritten_is_sent_once(bucket, tmp_path, events, monkeypatch, size):
    monkeypatch.setattr(s3_upload, "CHUNK_BYTES", 5 * 1024 * 1024)
    text, sent = random.Random(1).randbytes(size // 2 + 1).hex()[:size], []
    events("provide-client-params.s3", lambda params, **_: sent.append(params.get("Body", b"")))
    job = Job(bucket, tmp_path, format="csv").stage_parts([(None, {"a": text})])
    assert size < sum(map(len, sent)) < size + 1000
    job.seal(1)
    assert job.committed() == {"part-00000.csv": f"a\n{text}\n".encode()}


def test_planning_and_the_commit_wait_for_few_requests(bucket, tmp_path, events, monkeypatch):
    waits = []

    def as_if_at_once(_, action, items, small=False):
        start = longest = len(waits)
        for item in items:
            del waits[start:]
            yield action(item)
            longest = max(longest, len(waits))
        waits.extend([1] * (longest - len(waits)))

    monkeypatch.setattr(ObjectStore, "each", as_if_at_once)
    events("after-call.s3", lambda **_: waits.append(1))
    job = Job(bucket, tmp_path).take_output()
    assert len(waits) <= 12
    job.write(0, [("a", 1)])
    waits.clear()
    job.seal(1)
    assert len(waits) <= 40


def test_a_missing_bucket_is_named(storage, bucket, tmp_path):
    with pytest.raises(JobError, match=r"s3://absent/in.*NoSuchBucket"):
        storage.list("s3://absent/in")


def test_a_removed_object_is_named(storage, bucket):
    bucket.write({"file": b"x"})
    (file,) = storage.list(bucket.path)
    bucket.client.delete_object(Bucket=bucket.bucket, Key=f"{bucket.prefix}/file")
    with pytest.raises(JobError, match="file was removed"), storage.open(file) as source:
        source.read()


def test_credentials_that_may_not_write_fail_in_planning(bucket, s3_server, tmp_path, monkeypatch):
    for name, value in s3_server.environment(READER).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(JobError, match=f"cannot write {bucket.path}/.*AccessDenied"):
        Job(bucket, tmp_path).take_output()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
        ({"AWS_SECRET_ACCESS_KEY": "", "AWS_ACCESS_KEY_ID": ""}, "no credentials"),
        ({"AWS_ENDPOINT_URL": "no scheme"}, "settings for S3 are wrong"),
    ],
)
def test_wrong_settings_fail_the_job(storage, bucket, monkeypatch, change, message):
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    for name, value in change.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(JobError, match=message):
        storage.list(bucket.path)


def test_a_server_that_is_down_is_not_the_jobs_fault(storage, bucket, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        with pytest.raises(InfrastructureError, match=bucket.path):
            storage.list(bucket.path)
