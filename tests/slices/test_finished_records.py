"""Finished records stay finished, and only while all that made them is the same."""

import os
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from mapreduce.output.kept_slices import SliceFolder
from mapreduce.runner.calls.outcome import Outcome
from mapreduce.runner.slices import ordered_calls, slice_keeping
from mapreduce.runner.slices.packing import pack_outcome, unpack_outcome
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from tests.slices.costly import calls, costly, numbers, repeated
from tests.support.waiting import wait_until

RECORDS = 20
CODE = """
def mapper(key, line):
    pay(f"map {line}", 0.008)
    if line == "19" and not exists("mended"):
        raise ValueError("not yet")
    task.count("mapped")
    yield int(line), 1

def reducer(key, values):
    pay(f"reduce {key}", 0.008)
    yield key, sum(values)
"""
STEP = {"mapper": {"function": "mapper"}, "reducer": {"function": "reducer"}, "partitions": 1}
EXPECTED = [f"{n}\t1" for n in range(RECORDS)]


@pytest.fixture
def failed(jobs):
    """A run that left the slices of all its records but the last."""
    jobs.write({"in/a": numbers(RECORDS)})
    jobs.run(costly(jobs, CODE), steps=[STEP]).failed("not yet", "offset 47: '19'")
    (jobs.folder / "mended").touch()
    return jobs


def run_again(jobs, code=CODE, step=STEP, **flags):
    job = MapReduceJob.from_manifest(jobs.manifest(costly(jobs, code), steps=[step]))
    return run_request(
        LocalRequest(job, jobs.folder, sequential=True, **flags), RunListener()
    ).status


def test_an_exception_repeats_only_its_own_record(failed):
    assert repeated(failed) == {"map 19"} and calls(failed)["map 19"] == 4
    result = failed.run(costly(failed, CODE), steps=[STEP]).succeeded()
    assert repeated(failed) == {"map 19"}
    assert (result.lines, result.status.counters) == (EXPECTED, {"mapped": RECORDS})


@pytest.mark.parametrize(("loses_a_chunk", "times"), [(False, 1), (True, 2)])
def test_a_large_outcome_is_kept_whole_or_not_at_all(jobs, loses_a_chunk, times):
    code = """
    def mapper(_, line):
        assert line == "0" or exists("mended"), "not yet"
        pay(line, 1.2 if line == "0" and not exists("mended") else 0)
        for n in range(17):
            yield n, bytes([n]) * 2**20

    def reducer(key, values):
        yield key, sum(map(sum, values))
    """
    jobs.write({"in/a": numbers(2)})
    spec = {"steps": [STEP], "faults": {"maxAttempts": 1}}
    jobs.run(costly(jobs, code), **spec).failed("not yet")
    (jobs.folder / "mended").touch()
    if loses_a_chunk:
        max(jobs.folder.glob("**/slices/*/*"), key=os.path.getsize).unlink()
    result = jobs.run(costly(jobs, code), **spec).succeeded()
    assert result.lines == [f"{n}\t{2 * n << 20}" for n in range(17)]
    assert calls(jobs) == {"0": times, "1": 1}


@pytest.mark.parametrize(("attempts", "runs"), [(2, 1), (1, 2)])
def test_a_skipped_record_is_asked_again_only_by_another_run(jobs, attempts, runs):
    code = """
    def mapper(_, line):
        pay(f"map {line}", 0.008)
        yield 1 / (int(line) - 3), 1

    def combiner(key, values):
        assert not first_time("combining")
        yield key, sum(values)
    """
    jobs.write({"in/a": numbers(RECORDS)})
    step = STEP | {"combiner": {"function": "combiner"}, "reducer": {"builtin": "sum"}}
    spec = {"steps": [step], "faults": {"maxSkippedRecords": 1, "maxAttempts": attempts}}
    if attempts == 1:
        jobs.run(costly(jobs, code), **spec).failed("in the combiner")
    assert jobs.run(costly(jobs, code), **spec).succeeded().status.statistics.skipped_records == 1
    assert (repeated(jobs), calls(jobs)["map 3"]) == ({"map 3"}, 2 * runs)  # Each run tries twice.


def test_calls_wait_for_a_slow_store_so_that_their_outcomes_do_not_pile_up(stage, monkeypatch):
    made, stored, behind, write = [], [], [], SliceFolder.write

    def slow_write(folder, name, outcomes):
        time.sleep(0.2)
        write(folder, name, outcomes)
        behind.append(len(made) - len(stored))
        stored.extend(outcomes)

    monkeypatch.setattr(SliceFolder, "write", slow_write)
    monkeypatch.setattr(slice_keeping, "_MOST_BYTES", 4000)
    monkeypatch.setattr(slice_keeping, "_MOST_UNWRITTEN", 16_000)
    monkeypatch.setattr("mapreduce.task.look", made.append, raising=False)
    source = """
        import time
        from mapreduce import task
        def mapper(_, line): time.sleep(0.006); task.look(line); yield line, "x" * 2000
        """
    job = stage(source, numbers(40), steps=[{"mapper": {"function": "mapper"}}])
    monkeypatch.setattr(ordered_calls, "WORTH_KEEPING", 0)
    assert job.run() == [f"{n}\t{'x' * 2000}" for n in range(40)]
    assert sorted(stored) == [*range(40)]
    assert max(behind) <= 9


def test_tasks_with_little_costly_work_keep_it_too(jobs):
    jobs.write({f"in/{n}": f"{n}\n" for n in (1, 2, 19)})
    spec = {"steps": [STEP], "inputs": [{"path": "in", "splitSize": 1}]}
    jobs.run(costly(jobs, CODE), **spec).failed("not yet")
    (jobs.folder / "mended").touch()
    jobs.run(costly(jobs, CODE), **spec).succeeded()
    assert repeated(jobs) == {"map 19"}


def test_a_retry_with_a_mended_reducer_maps_nothing_again(jobs):
    jobs.write({"in/a": numbers(RECORDS), "mended": ""})
    assert run_again(jobs, CODE.replace("sum(values)", "1 // (19 - key)")).phase == "Failed"
    assert repeated(jobs) == {"reduce 19"}
    assert run_again(jobs, retry=True).phase == "Succeeded"
    assert not repeated(jobs, "map")
    assert (jobs.folder / "out/part-00000").read_text().splitlines() == EXPECTED


@pytest.mark.parametrize("change", ["code", "input", "fresh", "damage", "version"])
def test_slices_that_may_not_be_trusted_are_not_replayed(failed, change):
    code = CODE.replace("int(line), 1", "int(line), 2 - 1") if change == "code" else CODE
    if change == "input":
        failed.write({"in/a": numbers(RECORDS + 1)})
    for path in (failed.folder / "out/_temporary/slices").glob("*/*"):
        data = bytearray(path.read_bytes())
        data[4 if change == "version" else -2] ^= change in ("damage", "version")
        path.write_bytes(data)
    assert run_again(failed, code, fresh=change == "fresh").phase == "Succeeded"
    assert len(repeated(failed, "map")) == RECORDS
    assert not (failed.folder / "out/_temporary").exists()


def test_reduce_slices_hold_only_for_the_map_output_that_made_them(jobs):
    jobs.write({"in/a": numbers(RECORDS)})
    code = """
    class Mapper:
        def __call__(self, key, line):
            yield int(line), 1 if exists("mended") else 7

    def reducer(key, values):
        pay(key, 0.008)
        assert key < 19 or exists("mended")
        yield key, sum(values)
    """
    steps = [STEP | {"mapper": {"function": "Mapper"}}]
    jobs.run(costly(jobs, code), steps=steps).failed("at key 19")
    assert any((jobs.folder / "out/_temporary/slices").iterdir())
    (jobs.folder / "mended").touch()
    assert jobs.run(costly(jobs, code), steps=steps).succeeded().lines == EXPECTED


@pytest.mark.parametrize("key", ["None", "lambda: 'cannot be pickled'"])
def test_a_reader_that_gives_another_order_gets_no_other_records_outcome(jobs, key):
    jobs.write({"in/a": numbers(RECORDS)})
    code = (
        CODE
        + f"""
def read(file):
    for line in sorted(map(int, file), reverse=exists("mended")):
        yield {key}, str(line)
"""
    )
    spec = {"steps": [STEP], "inputs": [{"path": "in", "reader": "read"}]}
    jobs.run(costly(jobs, code), **spec).failed("not yet")
    (jobs.folder / "mended").touch()
    assert jobs.run(costly(jobs, code), **spec).succeeded().lines == EXPECTED


def test_code_that_is_not_stateless_is_not_resumed(jobs):
    jobs.write({"in/a": numbers(RECORDS)})
    step = STEP | {"mapper": {"function": "mapper", "stateless": False}}
    jobs.run(costly(jobs, CODE), steps=[step], faults={"maxAttempts": 2}).failed("not yet")
    assert len(repeated(jobs)) == RECORDS and not (jobs.folder / "out").exists()


@pytest.mark.soak
def test_a_killed_run_goes_on_from_its_slices(jobs):
    jobs.write({"in/a": numbers(2000)})
    code = costly(
        jobs,
        """
        def mapper(key, line):
            pay(line, 0 if exists("stopped") else 0.05)
            yield line, 1
        """,
    )
    steps = [{"mapper": {"function": "mapper"}}]
    running = jobs.start(code, steps=steps)
    wait_until(lambda: any(jobs.folder.glob("out/_temporary/slices/*/[0-9]*")), "a slice")
    running.process.kill()
    running.process.wait()
    before = len(calls(jobs))
    (jobs.folder / "stopped").touch()
    assert jobs.start(code, steps=steps).wait().succeeded().lines == [
        f"{n}\t1" for n in range(2000)
    ]
    assert len(repeated(jobs)) < before / 2


def test_a_slice_from_the_store_holds_values_and_can_run_no_code():
    values = [np.arange(3.0), {1}, datetime(2025, 1, 1, tzinfo=ZoneInfo("Europe/Oslo"))]
    packed = pack_outcome(Outcome([([1, 2, 3], values)], {"n": 1}), None)
    assert repr(unpack_outcome(packed, None, is_from_store=True).portions[0][1]) == repr(values)
    function = pack_outcome(Outcome([os.getpid], {}), None)
    assert unpack_outcome(function, None, is_from_store=False).portions == [os.getpid]
    assert unpack_outcome(function, None, is_from_store=True) is None


class Wrapped(pa.ExtensionType):
    def __init__(self, storage):
        super().__init__(storage, "wrapped")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, serialized):
        return cls(storage)


def _columns():
    plain = [pa.int8(), pa.time32("s"), pa.time64("us"), pa.duration("s"), pa.date32()]
    plain += [pa.timestamp("ms", "UTC"), pa.decimal128(5, 2), pa.decimal256(50, 2)]
    columns = [pa.array([1, None, 3], kind) for kind in plain]
    columns += [pa.array([b"a" * 16] * 3, kind) for kind in (pa.binary(16), pa.string_view())]
    columns += [pa.array(["a", "b", "a"]).dictionary_encode(), pa.nulls(3)]
    columns += [pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 2)))]
    own = Wrapped(pa.int64()).wrap_array(pa.array([1, None, 3]))
    return [
        *columns,
        *(Wrapped(column.type).wrap_array(column) for column in columns[:-1]),
        pa.StructArray.from_arrays([own], ["a"]),
        pa.LargeListArray.from_arrays([0, 1, 1, 3], own),
        pa.FixedSizeListArray.from_arrays(own, 1),
        pa.MapArray.from_arrays([0, 1, 2, 3], ["a", "b", "c"], own),
        pa.DictionaryArray.from_arrays([0, 2, 2], own),
        pa.UnionArray.from_sparse(pa.array([0, 0, 0], pa.int8()), [own]),
    ], own


@pytest.mark.parametrize("column", _columns()[0], ids=lambda column: str(column.type))
def test_a_kept_batch_has_its_types_even_those_that_arrow_does_not_know(column):
    batch = pa.record_batch({"a": column, "own": _columns()[1]}, metadata={"by": "me"}).slice(1)
    packed = pack_outcome(Outcome([batch], {}), None)
    (found,) = unpack_outcome(packed, None, is_from_store=True).portions
    assert found.equals(batch, check_metadata=True)
