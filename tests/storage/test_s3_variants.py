"""What Amazon's S3, its token service and Cloudflare R2 document, and SeaweedFS does not do."""

import os
from contextlib import ExitStack
from functools import partial

import pytest

from mapreduce.errors import InfrastructureError, JobError
from mapreduce.output.stage_files import StageFiles
from mapreduce.storage.s3 import s3_upload
from mapreduce.storage.s3.s3_upload import Upload, UploadingFile
from tests.output.jobs import Job
from tests.support.s3_proxy import refusal, s3_proxy

A, B = [("a", 1)], [("b", 2)]
NEW = {"part-00000": b"b\t2\n"}
TOKEN = b"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey><SessionToken>c</SessionToken>
<Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""


@pytest.fixture
def intercepting(bucket, s3_server, monkeypatch):
    with ExitStack() as proxies:

        def start(intercept):
            url = proxies.enter_context(s3_proxy(s3_server.endpoint, intercept))
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)

        yield start


@pytest.fixture
def job(bucket, tmp_path):
    return partial(Job, bucket, tmp_path, ifExists="replace")


def cancel_uploads(bucket, ending):
    for upload in bucket.leftovers():
        if f"/{bucket.bucket}/{upload['Key']}".endswith(ending):
            bucket.client.abort_multipart_upload(
                Bucket=bucket.bucket, Key=upload["Key"], UploadId=upload["UploadId"]
            )


def completes(request, name):
    return request.method == "POST" and "uploadId" in request.query and request.path.endswith(name)


def test_a_delete_may_cancel_the_uploads_to_its_key(job, bucket, intercepting):
    begun = []

    def cancelling(request):
        if request.method == "DELETE" and not request.query:
            cancel_uploads(bucket, request.path)
        if "uploads" in request.query and request.path.endswith("_SUCCESS"):
            begun.append(request)

    job().run(A, A)
    intercepting(cancelling)
    assert job().run(B) == NEW
    assert len(begun) == 1


@pytest.mark.parametrize(
    "answer", [None, (200, b"<CompleteMultipartUploadResult/>")], ids=["refused", "in silence"]
)
def test_success_is_uploaded_again_if_it_was_cancelled(job, bucket, intercepting, answer):
    answers = [answer]

    def cancelling_once(request):
        if completes(request, "_SUCCESS") and answers:
            cancel_uploads(bucket, request.path)
            return answers.pop()
        return None

    job().run(A)
    intercepting(cancelling_once)
    assert job().run(B) == NEW


def test_a_commit_that_can_never_be_finished_says_so_and_frees_the_prefix(
    job, bucket, intercepting
):
    job().run(A, A)
    doomed = job().stage_parts(B, B)
    intercepting(lambda r: cancel_uploads(bucket, r.path) if completes(r, "00001") else None)
    with pytest.raises(JobError, match=r"part-00001 .* was removed"):
        doomed.seal(2)
    with pytest.raises(JobError, match="holds old and new parts and no _SUCCESS"):
        job().take_output(doomed.uid)
    assert "_SUCCESS" not in bucket.read()
    assert job().run(B) == NEW


def test_a_list_that_already_names_the_upload_of_success_is_finished(job, monkeypatch):
    """Such are the lists that the first release stored."""
    put = StageFiles.put
    monkeypatch.setattr(StageFiles, "put", lambda files, pieces: put(files, pieces, "_SUCCESS"))
    job().run(A)
    assert job().run(B) == NEW


def test_object_lock_wants_a_checksum_on_every_write(job, intercepting):
    def locking(request):
        has_body = request.method == "PUT" and "x-amz-copy-source" not in request.headers
        is_bare = has_body and "Content-MD5" not in request.headers
        return refusal(400, "InvalidRequest") if is_bare else None

    intercepting(locking)
    assert job(format="csv").run(B) == {"part-00000.csv": b"key,value\nb,2\n"}


def test_chunks_have_one_size_up_to_the_limit(bucket, monkeypatch):
    sizes = []

    class Recorder:
        def upload_part(self, Body, **_):
            sizes.append(len(Body))
            return {"ETag": ""}

    monkeypatch.setattr(s3_upload, "client", lambda _: Recorder())
    monkeypatch.setattr(s3_upload, "CHUNK_BYTES", 4)
    monkeypatch.setattr(s3_upload, "MAX_CHUNKS", 10)
    file = UploadingFile(Upload("bucket", "part-00000"))
    file.write(bytes(41))
    with pytest.raises(JobError, match=r"s3://bucket/part-00000 would be larger .* more reducers"):
        file.finish()
    assert sizes == [4] * 10


@pytest.mark.parametrize("header", ["If-None-Match", "If-Match"])
def test_a_store_that_ignores_a_condition_is_refused_in_planning(job, bucket, intercepting, header):
    job().run(A)
    before = bucket.read()
    intercepting(lambda request: request.headers.__delitem__(header))
    with pytest.raises(JobError, match=f"ignores {header} on a write"):
        job().take_output()
    assert bucket.read() == before


@pytest.mark.parametrize(
    "failure",
    [
        (400, b"<ErrorResponse>%b</ErrorResponse>" % refusal(400, "InvalidIdentityToken")[1]),
        (403, b"<ErrorResponse>%b</ErrorResponse>" % refusal(403, "AccessDenied")[1]),
    ],
    ids=["invalid", "denied"],
)
def test_a_failed_refresh_of_credentials_costs_only_the_attempt(
    job, intercepting, monkeypatch, tmp_path, failure
):
    answers = [(200, TOKEN), failure]
    intercepting(lambda request: answers.pop() if b"AssumeRole" in request.body else None)
    (tmp_path / "token").write_text("token")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/worker")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    writing = job()
    with pytest.raises(InfrastructureError, match="cannot get credentials"):
        writing.take_output()
    assert writing.run(B) == NEW


def test_a_token_that_expires_before_a_head_request_costs_only_the_attempt(job, intercepting):
    intercepting(lambda request: refusal(400, "ExpiredToken") if request.method == "HEAD" else None)
    with pytest.raises(InfrastructureError):
        job().take_output()


def test_only_a_large_body_waits_for_permission(bucket, storage, intercepting):
    asked = []
    intercepting(lambda request: asked.append("Expect" in request.headers))
    store, path = storage.locate(f"{bucket.path}/file")
    store.put(path, b"small")
    store.put(path, bytes(100_000))
    assert asked == [False, True]


def test_a_read_that_is_throttled_is_sent_again(bucket, storage, intercepting):
    answers = []
    intercepting(lambda _: answers.pop() if answers else None)
    bucket.write({"a": b"one", "b": b"two"})
    first, second = storage.list(bucket.path)
    assert storage.open(first).read() == b"one"
    answers.append(refusal(503, "SlowDown"))
    assert storage.open(second).read() == b"two"
    assert not answers
