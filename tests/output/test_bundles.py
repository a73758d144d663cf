"""Real agents hand map output to each kind of store, and fetch it from there."""

import asyncio
import random
import shutil
import struct
from itertools import accumulate
from pathlib import Path

import pytest
from msgspec.structs import replace

from mapreduce.errors import DamagedMapOutputError, InfrastructureError, JobError
from mapreduce.output import bundles
from mapreduce.output.opening import output_folder
from mapreduce.protocol.bundles import Bundle
from mapreduce.protocol.control import Finished, JobUpdate, Peer
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.work import AttemptId, Success, TaskKind
from mapreduce.worker import hand_over
from mapreduce.worker.agent import Agent
from mapreduce.worker.fetch import Fetch
from mapreduce.worker.identity import WorkerIdentity
from mapreduce.worker.job_view import JobView

SIZES = [[0, 2500, 10], [0, 0, 0], [0, 700, 1000], [0, 1, 999]]
SEGMENTS = [[random.Random(size).randbytes(size) for size in sizes] for sizes in SIZES]


@pytest.fixture(autouse=True)
def _small_files(monkeypatch):
    monkeypatch.setattr(bundles, "FILE_BYTES", 1000)
    monkeypatch.setattr(hand_over, "BUNDLE_BYTES", 3000)


def agent_of(job, name):
    settings = replace(job.context(name).settings, scratch=str(job.scratch / name))
    identity = WorkerIdentity(settings, name, "127.0.0.1", "secret")
    agent = Agent(identity, [])
    agent.view = JobView(JobUpdate(1, job.spec.model_dump_json().encode(), 0), job.scratch)
    agent.view.output_node = "writer"
    return identity, agent


async def leave(job, writes_output=True):
    (_, agent), (_, writer) = agent_of(job, "leaving"), agent_of(job, "writer")
    peer = Peer("writer", "writer", await writer._service.start())
    await agent.peers.update([peer], [], replace=True)
    for index, segments in enumerate(SEGMENTS):
        (path := job.scratch / f"map-{index}").write_bytes(b"".join(segments))
        offsets = struct.pack("<4Q", 0, *accumulate(SIZES[index]))
        output = MapOutput(str(path), offsets, bytes(24), index, skipped=b"%d" % index)
        agent.finished.add(
            Finished(attempt := AttemptId(0, TaskKind.MAP, index, 0), Success()), output
        )
        agent.finished.serve(attempt)
    bundle_writer = hand_over.BundleWriter(agent, writes_output)
    writing = asyncio.create_task(bundle_writer.run())
    async with asyncio.timeout(60):
        while len(done := bundle_writer.hand_overs()) < 2:
            await agent.should_report.wait()
            agent.should_report.clear()
    writing.cancel()
    await writer._service._server.stop(0)
    return {each.name: Bundle(0, each.name, [a.index for a in each.attempts]) for each in done}


async def fetch(job, stored, partition):
    identity, agent = agent_of(job, "reducer")
    agent.stored.update(stored, replace=True)
    attempt, folder = AttemptId(0, TaskKind.REDUCE, partition, 0), job.scratch / f"got-{partition}"
    fetching = Fetch(identity, attempt, 4, folder, agent.finished, agent.peers, agent.stored, int)
    return await asyncio.wait_for(fetching.run(), 60)


@pytest.mark.parametrize("writes_output", [True, False])
def test_reducers_read_what_was_handed_over_and_the_commit_removes_it(job, writes_output):
    job = job().stage_parts([("key", 1)])
    stored = asyncio.run(leave(job, writes_output))
    for partition in range(3):
        got = asyncio.run(fetch(job, stored, partition))
        read = [Path(s.path).read_bytes()[s.offset :][: s.length] for s in got.segments]
        assert read == [segments[partition] for segments in SEGMENTS if segments[partition]]
        assert (got.digest, got.skipped) == (6, b"" if partition else b"0123")
    job.seal(1)
    assert len(job.committed()) == 1


@pytest.mark.parametrize("damage", [b"", b"short", b"\xff" * 1000, bytes(1000)], ids=len)
def test_a_damaged_bundle_is_damaged_map_output(job, damage):
    job = job().take_output()
    stored = asyncio.run(leave(job))
    files = [name for name in job.folder.read() if "bundle-" in name]
    # With a whole table at first, and then without.
    for names in ([name for name in files if name[-2] == "-"], files):
        job.folder.write(dict.fromkeys(names, damage))
        with pytest.raises(DamagedMapOutputError):
            asyncio.run(fetch(job, stored, 1))


def test_a_seal_removes_bundles(disk_job):
    job = disk_job(steps=[{}, {}]).stage_parts([("key", 1)])
    stored = asyncio.run(leave(job))
    job.seal(1, last=False)
    assert not [name for name in job.folder.read() if "bundle-" in name]
    with pytest.raises(DamagedMapOutputError):
        asyncio.run(fetch(job, stored, 1))


def stage_folder(job):
    return bundles.BundleFolder(output_folder(job.context(), job.storage()), 0)


def test_a_failed_job_leaves_no_bundle_however_late_it_comes(job):
    job = job().take_output()
    stage_folder(job).write("a", b"early")
    job.abandon()
    with pytest.raises((JobError, FileNotFoundError)):
        stage_folder(job).write("b", b"late")
    assert job.folder.read() == {}


def test_bundles_leave_half_of_a_disks_room_for_the_output(disk_job, monkeypatch):
    job = disk_job().take_output()
    monkeypatch.setattr(bundles, "FILE_BYTES", shutil.disk_usage(job.scratch).free * 2 // 3)
    stage_folder(job).write("a-0", b"")
    stage_folder(job).write("a-1", b"")
    with pytest.raises(InfrastructureError, match="too little room"):
        stage_folder(job).write("a-2", b"")
