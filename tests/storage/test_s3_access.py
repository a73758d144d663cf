"""An input or the output with `s3` settings of its own. Each names a loopback endpoint."""

import os

import pytest

import mapreduce_operator as mr
from mapreduce.errors import JobError
from mapreduce.protocol.s3_access import s3_accesses
from mapreduce.protocol.settings import Mounts
from mapreduce.spec import JobSpec
from mapreduce.storage import Storage
from tests.output.jobs import DiskFolder
from tests.support.s3 import READER, WRITER
from tests.support.s3_proxy import s3_proxy
from tests.support.web import forwarding_to, serving

ECHO = "def mapper(_, line): yield line, None"


def spec_of(*inputs, **output):
    fields = {"code": {"inline": ""}, "inputs": list(inputs), "output": {"path": "out"} | output}
    return JobSpec.model_validate(fields)


def test_the_input_and_the_output_each_have_their_own(jobs, bucket, s3_server, monkeypatch):
    bucket.write({"in/a": b"x\n"})
    with serving(forwarding_to(s3_server.endpoint)) as other:
        profiles = [
            f"[profile {user}]\naws_access_key_id={user}\naws_secret_access_key={user}-secret\n"
            f"endpoint_url={s3_server.endpoint}\n"
            for user in (READER, WRITER)
        ]
        jobs.write({"config": "".join(profiles)})
        monkeypatch.setenv("AWS_CONFIG_FILE", str(jobs.folder / "config"))
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the workers' own, and wrong")
        source = {"path": f"{bucket.path}/*/a", "s3": {"secret": READER, "endpoint": other.url}}
        output = {"path": f"{bucket.path}-out", "s3": {"secret": WRITER}}
        status = jobs.run(ECHO, inputs=[source], output=output).status
    assert status.phase == "Succeeded", status.message
    assert {request.method for request in other.requests} == {"GET"}
    assert all(f"Credential={READER}/" in r.headers["Authorization"] for r in other.requests)
    bucket.prefix += "-out"
    assert bucket.read()["part-00000"] == b"x\n"
    output["s3"]["secret"] = "absent"
    jobs.run(ECHO, name="other", inputs=[source], output=output).failed("the profile absent")


def test_a_pipelines_results_do_not_pass_through_an_inputs_own_bucket():
    public = mr.read("s3://open-data/in", s3={"anonymous": True, "endpoint": "http://127.0.0.1:1"})
    with pytest.raises(mr.ManifestError, match="temporary="), mr.cluster(kubeconfig="absent"):
        public.collect()


def test_a_mounted_secret_is_read_as_it_changes(bucket, s3_server, tmp_path, monkeypatch):
    def mount(user):
        DiskFolder(tmp_path).write({k: v.encode() for k, v in s3_server.environment(user).items()})

    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    spec = spec_of({"path": bucket.path, "s3": {"secret": "keys"}})
    storage = Storage(Mounts("/", s3=s3_accesses(spec, {"keys": str(tmp_path)})), "here")
    store, path = storage.locate(f"{bucket.path}/a")
    with pytest.raises(JobError, match="the Secret keys lacks the key AWS_ACCESS_KEY_ID"):
        store.put(path, b"1")
    mount(READER)
    with pytest.raises(JobError, match=f"cannot write {bucket.path}/a.*need s3:PutObject"):
        store.put(path, b"1")
    mount(WRITER)
    store.put(path, b"1")
    assert bucket.read() == {"a": b"1"}


@pytest.mark.parametrize("how", ["anonymous", "no credentials", "requesterPays"])
def test_what_a_request_carries(bucket, s3_server, monkeypatch, how):
    bucket.write({"a": b"1"})
    requests = []
    # The proxy signs for us, which makes the bucket public.
    with s3_proxy(s3_server.endpoint, requests.append) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        own = {"anonymous": {how: True, "endpoint": url}, "requesterPays": {how: True}}.get(how)
        if own is None:
            for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
                monkeypatch.setenv(name, os.devnull)
            monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        spec = spec_of({"path": bucket.path, "s3": own})
        storage = Storage(Mounts("/", s3=s3_accesses(spec, {})), "here")
        assert [source.read() for source in map(storage.open, storage.list(bucket.path))] == [b"1"]
    pays = how == "requesterPays"
    assert {"Authorization" in request.headers for request in requests} == {pays}
    assert {r.headers["x-amz-request-payer"] == "requester" for r in requests} == {pays}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([{"path": "in", "s3": {"secret": "a"}}], "applies only to s3://"),
        ([{"path": "s3://b", "s3": {"endpoint": "http://x"}}], "needs secret or anonymous"),
        ([{"path": "s3://b", "s3": {"secret": "a", "anonymous": True}}], "not both"),
        ([{"path": "s3://b/*.a", "s3": {"secret": "a"}}, {"path": "s3://b/*.b"}], "differs"),
    ],
)
def test_settings_that_cannot_work_are_refused(inputs, message):
    with pytest.raises(ValueError, match=message):
        spec_of(*inputs)
