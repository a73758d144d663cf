"""A stage whose mappers cannot be sampled maps first, and gives each of them each record once."""

import errno
import os
import random
import signal

import pytest

from mapreduce.shuffle import KeyOrder, MapOutputWriter
from mapreduce.shuffle.portable import fragments
from mapreduce.shuffle.range_cutting import cut_into_ranges, sample_fragments
from mapreduce_operator.master.checkpoint import Checkpoint
from tests.slices.costly import calls, costly, processes
from tests.support.waiting import wait_until

RECORDS = [f"{n:04d}" for n in range(1200)]
ONCE = dict.fromkeys(RECORDS, 1)
CODE = """
    def mapper(_, line):
        pay(line, 0)
        task.count("mapped")
        yield line, None

    class Stateful:
        def __call__(self, key, line):
            if line == "bad":
                raise ValueError(line)
            return mapper(key, line)

    def with_id(key, line):
        assert task.id.startswith("s0-map-")
        return mapper(key, line)

    def batches(batch):
        for line in batch["value"].to_pylist():
            yield from mapper(None, line)

    def read(file):
        for line in file.read().decode().split():
            yield from mapper(None, line)

    def reducer(key, values):
        if exists("broken"):
            raise ValueError("broken")
        yield key, None
    """
STATEFUL = {"mapper": {"function": "Stateful"}}
COMMAND = 'while read n; do echo "$$ $n" >> {}/calls; echo $n; done; echo {} >&2'
COUNTED = "reporter:counter:,mapped,400"


def sorting(jobs, step=STATEFUL, reader=None, **spec):
    """The arguments of a job with three map tasks and four parts."""
    shuffled = random.Random(0).sample(RECORDS, len(RECORDS))
    if not (jobs.folder / "in").exists():
        jobs.write({f"in/{n}": "".join(f"{line}\n" for line in shuffled[n::3]) for n in range(3)})
    ranges = {"reducer": {"function": "reducer"}, "partitioner": {"builtin": "range"}}
    inputs = [{"path": "in", "splitSize": "2100"} | ({"reader": reader} if reader else {})]
    steps = [ranges | {"partitions": 4} | step]
    return {"code": costly(jobs, CODE), "steps": steps, "inputs": inputs} | spec


def assert_sorted_and_counted_once(result):
    assert [line.rstrip("\t") for line in result.succeeded().lines] == RECORDS
    assert all(270 < part.count(b"\n") < 330 for part in result.parts.values())
    assert list(result.status.counters.values()) == [len(RECORDS)]
    assert result.status.statistics.map_output_records == len(RECORDS)
    assert (result.status.maps, result.status.reduces) == ("3/3", "4/4")


@pytest.mark.parametrize("cache", [{}, {"cache": {"path": "cache"}}], ids=["", "cache"])
@pytest.mark.parametrize("kind", ["class", "id", "batch", "reader", "command", "reducing command"])
def test_each_record_is_mapped_once(jobs, kind, cache):
    step = {
        "class": STATEFUL,
        "id": {"mapper": {"function": "with_id"}},
        "batch": {"mapper": {"function": "batches", "batchSize": 5000}},
        "reader": {"mapper": {"builtin": "identity"}},
        "command": {"mapper": {"command": COMMAND.format(jobs.folder, COUNTED)}},
        "reducing command": {"mapper": {"function": "mapper"}, "reducer": {"command": "cat"}},
    }[kind]
    job = sorting(jobs, step, "read" if kind == "reader" else None, **cache)
    assert_sorted_and_counted_once(jobs.run(**job))
    assert calls(jobs) == ONCE


@pytest.mark.parametrize(
    "step",
    [
        STATEFUL,
        pytest.param({"mapper": {"function": "with_id"}}, marks=pytest.mark.soak),
        pytest.param(
            {"mapper": {"function": "batches", "batchSize": 5000}}, marks=pytest.mark.soak
        ),
    ],
)
def test_all_workers_map_and_the_parts_are_those_of_one(jobs, step):
    job = sorting(jobs, step)
    job["code"] = job["code"].replace("pay(line, 0)", "pay(line, 0.002)")
    result = jobs.run(**job, processes=2, faults={"backupTasks": False})
    assert_sorted_and_counted_once(result)
    assert calls(jobs) == ONCE
    assert len(processes(jobs)) == 2
    assert jobs.run(**sorting(jobs, step), output={"path": "alone"}).parts == result.parts


def test_a_cache_has_only_a_new_file_mapped_and_gives_the_same_parts(jobs):
    job = sorting(jobs, cache={"path": "cache"})
    (jobs.folder / "in/2").rename(jobs.folder / "later")
    jobs.run(**job, output={"path": "first"}).succeeded()
    (jobs.folder / "later").rename(jobs.folder / "in/2")
    assert_sorted_and_counted_once(result := jobs.run(**job))
    assert calls(jobs) == ONCE
    use = result.status.steps[0].cache
    assert (use.maps_reused, use.maps_run) == (2, 1)
    cold = job | {"cache": {"path": "cold"}, "output": {"path": "again"}}
    assert jobs.run(**cold).parts == result.parts


def test_a_skipped_record_is_listed_once_and_only_its_task_runs_after_a_failure(jobs):
    job = sorting(jobs, faults={"maxSkippedRecords": 1})
    jobs.write({"in/3": "bad\n" + "0000\n" * 400, "broken": ""})
    jobs.run(**job).failed("broken")
    (jobs.folder / "broken").unlink()
    result = jobs.run(**job).succeeded()
    assert calls(jobs) == ONCE | {"0000": 801}
    assert result.status.statistics.skipped_records == 1
    (listed,) = (result.output / "_skipped").iterdir()
    assert listed.read_text().count("\n") == 1


def put_scratch_on_another_disk(monkeypatch):
    link = os.link

    def link_within_a_disk(source, target):
        if ("/scratch/" in str(source)) != ("/scratch/" in str(target)):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        link(source, target)

    monkeypatch.setattr(os, "link", link_within_a_disk)


@pytest.mark.parametrize("moves_in_pass", [1, 2, None], ids=["copied", "moved", "linked"])
@pytest.mark.parametrize("lost", ["1", "1-*"], ids=["its sample", "its output"])
@pytest.mark.parametrize("end", [b"", b"\xfe"], ids=["cut short", "changed"])
def test_what_is_damaged_is_mapped_again_and_the_parts_stay_the_same(
    stage, lost, end, moves_in_pass, monkeypatch
):
    if moves_in_pass == 1:
        put_scratch_on_another_disk(monkeypatch)
    source = """
        from mapreduce import task
        def mapper(_, line): task.look(line); yield line, task.id
        """
    seen = []
    monkeypatch.setattr("mapreduce.task.look", seen.append, raising=False)
    step = {"mapper": {"function": "mapper"}, "reducer": {"builtin": "identity"}, "partitions": 3}
    job = stage(
        source,
        {f"in/{n}": "\n".join(RECORDS[n::2]) for n in range(2)},
        inputs=[{"path": "in", "splitSize": "3000"}],
        steps=[step | {"partitioner": {"builtin": "range"}}],
    )
    boundaries = job.plan.boundaries
    (file,) = job.folder.glob(f"out/_temporary/slices/{job.plan.passes.folder}/{lost}")
    assert file.stat().st_nlink == 1 + (lost == "1-*" and moves_in_pass != 1)
    file.write_bytes(file.read_bytes()[:-1] + end)
    if moves_in_pass == 2:
        put_scratch_on_another_disk(monkeypatch)
    job.plan_ranges()
    assert job.plan.boundaries == boundaries
    assert job.run() == [f"{line}\ts0-map-0000{n % 2}" for n, line in enumerate(RECORDS)]
    assert sorted(seen) == sorted(RECORDS + RECORDS[1::2])


def test_a_run_that_is_killed_between_the_passes_maps_nothing_again(jobs):
    job = sorting(jobs)
    job["code"] += HOLD_PLANNING
    running = jobs.start(**job, processes=1)

    def state():
        stored = running.status.checkpoint
        return stored and Checkpoint.unpack(stored).progress.state

    wait_until(lambda: state() == "planning-ranges", "the end of the first pass")
    assert running.status.maps == "3/3"
    for process in [running.process, *running.descendants()]:
        os.kill(process.pid, signal.SIGKILL)
    running.process.wait()
    (jobs.folder / "go").touch()
    assert_sorted_and_counted_once(jobs.start(**job).wait())
    assert calls(jobs) == ONCE


HOLD_PLANNING = """
from mapreduce.planning import plan_ranges
choose = plan_ranges.boundaries_of_groups

def choose_when_told(*arguments):
    while not exists("go"):
        time.sleep(0.05)
    return choose(*arguments)

plan_ranges.boundaries_of_groups = choose_when_told
"""


def test_what_a_first_pass_kept_goes_when_its_stage_is_sealed(jobs):
    job = sorting(jobs)
    job["code"] += """
def look(key, _):
    yield key, sum(len(files) for *_, files in os.walk(FOLDER + "/out/_temporary/slices")
        if "0" in files)
"""
    job["steps"].append({"mapper": {"function": "look"}})
    assert jobs.run(**job).succeeded().lines == [f"{line}\t0" for line in RECORDS]


@pytest.mark.parametrize("seed", range(20))
def test_cutting_gives_the_file_that_boundaries_would_have(tmp_path, seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(
            "mapreduce.shuffle.range_cutting.fragment_holding", fragments.fragment_holding
        )
    chance, order, partitions = random.Random(seed), KeyOrder(1, None), 5
    pairs = [
        ((chance.choice([1.5, "k" * 200, n % 40]), n % 3), "v" * chance.choice([0, 1, 300]))
        for n in range(chance.choice([0, 1, 500]))
    ]
    groups = sorted({order.group_key((n, 0)) for n in (-1, 0, 7, 8, 39, "k", "z")})
    boundaries = sorted(chance.sample(groups, chance.randrange(partitions)))

    def written(name, boundaries):
        writer = MapOutputWriter(tmp_path / name, order, partitions, boundaries)
        writer.add_pairs(pairs)
        return writer.finish()

    uncut, expected = written("uncut", []), written("cut", boundaries)
    sample = sample_fragments(uncut, chance.choice([1, 10, 10_000]), chance.random(), lambda: None)
    cut = cut_into_ranges(uncut, sample, boundaries, lambda: None)
    assert (cut.offsets, cut.checksums) == (expected.offsets, expected.checksums)
    assert cut.read(0, cut.size) == expected.read(0, expected.size)
