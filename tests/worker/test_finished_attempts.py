"""What a worker that restarts on its scratch folder still holds."""

import asyncio
import tracemalloc

import numpy as np
import pytest

from mapreduce.protocol.control import Finished
from mapreduce.protocol.intermediates import MapOutput
from mapreduce.protocol.work import AttemptId, Counts, Success, TaskKind
from mapreduce.worker.finished_attempts import FinishedAttempts
from mapreduce.worker.index_file import IN_MEMORY_BYTES


def attempt(index, stage=0):
    return AttemptId(stage, TaskKind.MAP, index, 0)


def finish(results, identity, digest=2**64 - 1):
    folder = asyncio.run(results.fresh_folder(identity))
    folder.mkdir()
    output = MapOutput(str(folder), b"\n\xff", b"\0", digest)
    results.add(Finished(identity, Success(Counts(), {"é\n": 1}, digest), 0.5), output)


def in_loop(action, *arguments):
    async def act():
        action(*arguments)

    asyncio.run(act())


@pytest.fixture
def results(tmp_path):
    results = FinishedAttempts(tmp_path)
    for index in range(3):
        finish(results, attempt(index))
    return results


def test_a_discarded_attempt_stays_discarded_and_its_namesake_is_kept(tmp_path, results):
    in_loop(results.discard, attempt(0))
    in_loop(results.discard, attempt(1))
    finish(results, attempt(1), digest=7)
    restarted = FinishedAttempts(tmp_path).by_attempt
    assert restarted == results.by_attempt
    assert {each.index: result.output.digest for each, result in restarted.items()} == {
        1: 7,
        2: 2**64 - 1,
    }


def test_many_partitions_cost_the_agent_little_memory_even_after_a_restart(tmp_path):
    def output(index):
        numbers = np.arange(index, index + 10_001, dtype="<u8")
        return MapOutput("", numbers[:5001].tobytes(), numbers[5001:].tobytes(), 0)

    tracemalloc.start()
    try:
        results = FinishedAttempts(tmp_path)
        for index in range(200):
            results.add(Finished(attempt(index), Success()), output(index))
        restarted = FinishedAttempts(tmp_path)
        assert tracemalloc.get_traced_memory()[0] < 3 * IN_MEMORY_BYTES
    finally:
        tracemalloc.stop()
    for index, partition in ((0, 0), (77, 1234), (199, 4999)):
        for kept in (each.by_attempt[attempt(index)].output for each in (results, restarted)):
            assert kept.locate(index, partition) == output(index).locate(index, partition)
            assert (kept.size, kept.partitions) == (index + 5000, 5000)


def test_a_crash_while_recording_loses_only_that_result(tmp_path, results):
    ledger = tmp_path / "ledger"
    ledger.write_bytes(ledger.read_bytes()[:-9])
    finish(FinishedAttempts(tmp_path), attempt(3))
    assert list(FinishedAttempts(tmp_path).by_attempt) == [attempt(0), attempt(1), attempt(3)]
    assert len(list((tmp_path / "attempts").iterdir())) == 3


def test_a_new_stage_leaves_nothing_of_the_last(tmp_path, results):
    in_loop(results.keep_only, 1)
    assert [path.name for path in tmp_path.rglob("*")] == ["attempts"]
