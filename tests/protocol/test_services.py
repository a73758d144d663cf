"""Who the master and a worker answer, over real gRPC and TLS on loopback."""

import asyncio
import contextlib

import grpc
import pytest
from msgspec import msgpack

from benchmarks.scale.connections import NullPlatform
from mapreduce.protocol import channels
from mapreduce.protocol.control import Directive, Finished, Hello, JobUpdate, Report
from mapreduce.protocol.plan import InputFile
from mapreduce.protocol.remote import KeptRequest, ListRequest, ReadRequest, Reply
from mapreduce.protocol.settings import Mounts, WorkerSettings
from mapreduce.protocol.work import JobIdentity, Success, Topology
from mapreduce.spec import JobSpec
from mapreduce.worker.finished_attempts import FinishedAttempts
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import JobView
from mapreduce.worker.peer_service import PeerService
from mapreduce.worker.stored_output import StoredOutput
from mapreduce_operator.kube.certificates import Authority
from mapreduce_operator.master.platform_messages import Observation
from mapreduce_operator.service.driver import JobDriver
from mapreduce_operator.service.grpc_server import MasterServer

JOB, SECRET, AUTHORITY = JobIdentity("team", "job", "uid"), "secret", Authority.generate()
SPEC = JobSpec.model_validate(
    {"inputs": [{"path": "in"}], "output": {"path": "out"}, "steps": [{}]}
)
NAME = channels.job_tls_name(JOB.uid)
OURS = AUTHORITY.issue(NAME)
_FORGED = Authority.generate().issue(NAME)
DENIED, UNAVAILABLE = grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAVAILABLE

strangers = pytest.mark.parametrize(
    ("tls", "secret", "code"),
    [
        (OURS, "guess", DENIED),
        (AUTHORITY.issue(channels.job_tls_name("other")), SECRET, DENIED),
        (channels.TlsIdentity(OURS.ca, _FORGED.certificate, _FORGED.key), SECRET, UNAVAILABLE),
        (None, SECRET, UNAVAILABLE),
    ],
    ids=["wrong secret", "another job", "another authority", "no TLS"],
)


async def attend(messages, tls=OURS, secret=SECRET, version="1"):
    """The master's answers until the stream ends, and the job's status then."""
    platform, server = NullPlatform(), MasterServer(AUTHORITY.issue(channels.MASTER_TLS_NAME))
    driver = JobDriver(JOB, SPEC, None, platform)
    address = f"127.0.0.1:{await server.start('127.0.0.1:0')}"
    metadata = *channels.request_metadata(JOB.uid, secret)[:2], (channels.VERSION_KEY, version)
    running, answers = asyncio.create_task(driver.run()), []
    await platform.open.wait()
    with server.serving(driver, SECRET):
        async with channels.dial(address, tls, channels.MASTER_TLS_NAME) as channel:
            method = channels.method(channel, "stream_stream", channels.MASTER_SERVICE, "Attend")
            call = method(iter(map(msgpack.encode, messages)), metadata=metadata)
            with contextlib.suppress(grpc.aio.AioRpcError):
                async for answer in call:
                    answers.append(msgpack.decode(answer, type=Directive))
            code = await call.code()
    status = driver.live_status()
    running.cancel()
    await server.stop(0)
    return code, answers, status


HELLO = Hello("1-0", "node", "address", 1, True)


def test_the_master_briefs_its_own_jobs_worker():
    _, answers, _ = asyncio.run(attend([HELLO]))
    assert JobSpec.model_validate_json(answers[0].job_update.spec) == SPEC


@strangers
def test_the_master_tells_a_stranger_nothing(tls, secret, code):
    ended, answers, status = asyncio.run(attend([HELLO], tls, secret, version="2"))
    assert (answers, status.phase) == ([], "Pending")
    assert ended in (code, grpc.StatusCode.INTERNAL)


@pytest.mark.parametrize(("version", "age"), [("0", "old"), ("2", "new")])
def test_a_worker_of_another_version_fails_the_job(version, age):
    _, _, status = asyncio.run(attend([HELLO], version=version))
    assert status.phase == "Failed"
    assert f"the worker image is too {age}: it speaks protocol version {version}" in status.message


def test_a_report_past_its_bounds_fails_the_job():
    failure = {"type": "Failure", "cause": "exception", "message": "x" * 20_000}
    report = {"type": "Report", "finished": [[[0, "plan", 0, 0], failure]]}
    _, _, status = asyncio.run(attend([HELLO, report]))
    assert "worker 1-0 sent a report that is not valid" in status.message


async def ask_worker(folder, requests, tls=OURS, secret=SECRET):
    files = {"ca.crt": OURS.ca, "tls.crt": OURS.certificate, "tls.key": OURS.key, "in": b"ours"}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    mounts = Mounts(str(folder))
    settings = WorkerSettings(JOB, "1-0", "", str(folder), mounts, tls_folder=str(folder))
    view = JobView(JobUpdate(1, SPEC.model_dump_json(exclude_none=True).encode(), 0), folder)
    identity = WorkerIdentity(settings, "node", "127.0.0.1", SECRET)
    stored = StoredOutput(identity, lambda: view)
    service = PeerService(identity, FinishedAttempts(folder), stored, lambda: view, lend=None)
    replies = []
    try:
        async with channels.dial(await service.start(), tls, NAME) as channel:
            method = channels.method(channel, "unary_unary", channels.WORKER_SERVICE, "Input")
            for make_request in requests:
                request = msgpack.encode(make_request(replies))
                reply = await method(request, metadata=channels.request_metadata(JOB.uid, secret))
                replies.append(msgpack.decode(reply, type=Reply))
    finally:
        await service._server.stop(0)
    return replies


def test_a_worker_serves_its_jobs_input(tmp_path):
    requests = [lambda _: ListRequest("node", "in"), lambda r: ReadRequest(r[0].files[0], 1, 3)]
    assert asyncio.run(ask_worker(tmp_path, requests))[1].data == b"urs"


def test_a_worker_lists_below_its_jobs_input(tmp_path):
    assert asyncio.run(ask_worker(tmp_path, [lambda _: ListRequest("node", "in/a")])) == [Reply()]


def test_a_worker_keeps_slices_for_those_that_cannot_mount_the_output(tmp_path):
    (tmp_path / "out/_temporary").mkdir(parents=True)
    requests = [
        lambda _: KeptRequest("node", "abc", "7-ff", {7: b"outcome"}),
        lambda _: KeptRequest("node", "abc"),
        lambda _: KeptRequest("node", "abc", "7-ff"),
    ]
    _, names, outcomes = asyncio.run(ask_worker(tmp_path, requests))
    assert msgpack.decode(names.data) == ["7-ff"]
    assert msgpack.decode(outcomes.data) == {7: b"outcome"}


@pytest.mark.parametrize(
    "path", ["tls.key", "in/../tls.key", "out/_temporary/uid/../../../tls.key"]
)
def test_a_worker_serves_no_other_file(tmp_path, path):
    requests = [
        lambda _: ListRequest("node", path),
        lambda _: ReadRequest(InputFile(path, 9), 0, 9),
    ]
    assert asyncio.run(ask_worker(tmp_path, requests)) == [
        Reply(error=f"{path} is not a path of this job"),
        Reply(error=f"{path} is not in this job's plan"),
    ]


@strangers
def test_a_worker_tells_a_stranger_nothing(tmp_path, tls, secret, code):
    with pytest.raises(grpc.aio.AioRpcError) as refusal:
        asyncio.run(ask_worker(tmp_path, [lambda _: ListRequest("node", "in")], tls, secret))
    assert refusal.value.code() == code


def test_a_slot_that_opens_as_the_job_ends_is_told_to_end_too():
    async def work_until_told(driver, worker):
        outbox, finished = driver.connect(Hello(worker, "node", "address", 1, True)), []
        while True:
            driver.report(worker, outbox, Report(finished=finished, open_slots=1))
            if (directive := await outbox.get()).end_slots:
                return outbox
            finished = [Finished(each.attempt, Success()) for each in directive.start]

    async def end_a_job():
        driver = JobDriver(JOB, SPEC, None, platform := NullPlatform())
        running = asyncio.create_task(driver.run())
        await platform.open.wait()
        driver.observe(Observation(topology=Topology()))
        late = driver.connect(Hello("1-1", "node", "address", 1, False))
        driver.fail("Test", "the end")
        early = await work_until_told(driver, "1-0")
        driver.report("1-1", late, Report(open_slots=1))
        while not (await late.get()).end_slots:
            pass
        driver.report("1-0", early, Report())
        driver.report("1-1", late, Report())
        return await running

    assert asyncio.run(asyncio.wait_for(end_a_job(), 10)).phase == "Failed"
