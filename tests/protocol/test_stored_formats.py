"""`version-1/` holds bytes that the first release wrote. They must never be made again."""

import json
from pathlib import Path

import pytest
from msgspec import msgpack

from mapreduce.errors import JobError
from mapreduce.protocol.control import Directive, Hello, Report
from mapreduce.protocol.plan import JobPlan, StagePlan, unpack
from mapreduce.protocol.work import Plan
from mapreduce_operator.api.history import History
from mapreduce_operator.api.packed_text import UnknownVersionError
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.master.checkpoint import Checkpoint
from mapreduce_operator.master.master import Master

SAMPLES = Path(__file__).with_name("version-1")


def assert_kept(stored, opened):
    """Later releases may add fields, and may lose none."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert_kept(value, opened[name])
    elif isinstance(stored, list):
        assert len(opened) >= len(stored)
        for value, same in zip(stored, opened, strict=False):
            assert_kept(value, same)
    else:
        assert opened == stored


@pytest.fixture
def job():
    return MapReduceJob.from_manifest(json.loads((SAMPLES / "job.json").read_text()))


def plans_of(job):
    names = Checkpoint.unpack(job.status.checkpoint).plans
    return {name: (SAMPLES / f"{name}.plan").read_bytes() for name in names}


def test_a_master_resumes_from_the_checkpoint(job):
    master = Master(job.spec, job.status, plans_of(job), now=2e9)
    status = master.status(2e9)
    assert master.job.stage.maps.winners == ["1-0"] * 4 + [None] * 2
    assert status.counters == {"lines": 200}
    assert (status.epoch, status.steps[0].map.failed, status.reduces) == (2, 1, "0/3")
    assert status.statistics == job.status.statistics


def test_the_history_opens(job):
    endings = [span.ending for span in History.unpack(job.status.history).spans]
    assert endings == ["won", "failed", "won", "won", "won", "running"]


def test_the_plans_open(job):
    bodies = [msgpack.decode(data, type=Plan).body for data in plans_of(job).values()]
    whole, stage = unpack(bodies[0], JobPlan), unpack(bodies[1], StagePlan)
    assert list(whole.code.contents.values()) == [job.spec.code.inline.encode()]
    assert [(file.path, file.size) for file in whole.inputs["inputs[0]"]] == [("in", 1200)]
    ranges = [(piece.start, piece.end) for split in stage.splits for piece in split.pieces]
    assert ranges == [(start, start + 200) for start in range(0, 1200, 200)]
    assert (stage.partitions, len(stage.boundaries)) == (3, 2)


@pytest.mark.parametrize(
    ("name", "kind"), {"hello": Hello, "report": Report, "orders": Directive}.items()
)
def test_each_message_opens_whole(name, kind):
    data = (SAMPLES / f"{name}.msgpack").read_bytes()
    opened = msgpack.encode(msgpack.decode(data, type=kind))
    assert_kept(msgpack.decode(data), msgpack.decode(opened))


def test_a_version_from_the_future_is_refused_by_number(job):
    with pytest.raises(UnknownVersionError, match="checkpoint has version 9"):
        Checkpoint.unpack("9" + job.status.checkpoint[1:])
    with pytest.raises(JobError, match="plan has version 9"):
        unpack(b"\x09", JobPlan)
