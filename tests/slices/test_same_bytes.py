"""However a task is divided, cut short and resumed, it writes what an undivided one does."""

import gzip
import os
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce.runner.slices import ordered_calls, pace
from mapreduce.shuffle.limits import LIMITS_VARIABLE
from tests.slices.costly import calls, costly, processes, repeated

CODE = """
import random
from collections import Counter
import pyarrow as pa

SEED, SLOW, FAILS, BAD = {seed}, {slow}, {fails}, {bad}

def work(name, n):
    chance = random.Random(f"{{SEED}} {{name}} {{n}}")
    if BAD and chance.random() < 0.04:
        task.count("dropped with its record")
        raise ValueError(n)
    if not exists("undivided"):
        luck = random.Random(f"{{SEED}} fails {{name}} {{n}}").random()
        if luck < FAILS and first_time(f"failed {{name}} {{n}}"):
            raise RuntimeError("by chance")
        is_slow = random.Random(f"{{SEED}} {{name}} {{n // 25}}").random() < 0.7
        pay(f"{{name}} {{n}}", SLOW * is_slow)
    task.count(name, n)
    return [(chance.randrange(60), chance.random() * 10 ** chance.randrange(-9, 9))
            for _ in range(chance.randrange(12))]

def lines(key, line):
    task.count(task.input_path)
    return work("line", int(line))

def objects(key, row):
    return work("object", row["n"])

def read(file):
    for line in file:
        yield None, {{"n": int(line)}}

def batches(batch):
    pairs = [pair for n in batch["n"].to_pylist() for pair in work("row", n)]
    task.count("batches")
    keys, values = [key for key, _ in pairs], [value for _, value in pairs]
    yield pa.table({{"key": pa.array(keys, pa.int64()), "value": pa.array(values, pa.float64())}})

def add(key, values):
    yield key, sum(values)

def total(key, values):
    yield key, sum(values) + sum(value for _, value in work("key", key))

def later(key, value):
    for other, share in work("later", key):
        yield other, Counter({{f"k{{key % 3}}": value * share}})

def gather(key, values):
    yield key, dict(sum(values, Counter()))
"""


def write_input(jobs, size):
    text = "".join(f"{n}\n" for n in range(size))
    halves = (
        text[: text.index("\n", len(text) // 2) + 1],
        text[text.index("\n", len(text) // 2) + 1 :],
    )
    jobs.write({"text/a.gz": gzip.compress(halves[0].encode()), "text/b": halves[1], "own/a": text})
    pq.write_table(pa.table({"n": range(size)}), jobs.folder / "rows.parquet")


def run(jobs, seed, *, slow, fails=0, stateless=None, workers=0):
    chance = random.Random(seed)
    skips, by_range = seed % 2, seed % 3 == 0

    def function(name, **more):
        concurrency = chance.choice([None, None, None if workers else 3])
        return {"function": name, "stateless": stateless, "concurrency": concurrency, **more}

    first = {
        "inputs": [
            {"path": "text", "mapper": function("lines")},
            {"path": "own", "reader": "read", "mapper": function("objects")},
            {"path": "rows.parquet", "mapper": function("batches", batchSize=chance.randint(2, 7))},
        ],
        "combiner": chance.choice([{"function": "add"}, {"builtin": "sum"}]),
        "reducer": function("total"),
        "partitions": 1,
    }
    second = {"mapper": function("later"), "reducer": function("gather"), "partitions": 2}
    if by_range:
        second["partitioner"] = {"builtin": "range"}
    output = chance.choice(["parquet", "jsonl"])
    result = jobs.run(
        costly(jobs, CODE.format(seed=seed, slow=slow, fails=fails, bad=skips)),
        steps=[first, second],
        output={"format": output},
        faults={"maxSkippedRecords": 100 * skips, "maxAttempts": 20},
        processes=workers,
    ).succeeded()
    files = {p.relative_to(result.output): p for p in result.output.rglob("part-*")}
    content = {name: path.read_bytes() for name, path in files.items()}
    shutil.rmtree(result.output)
    assert bool(result.status.statistics.skipped_records) == bool(skips)
    return content, result.status.counters, result.status.statistics.map_output_records


def undivided(jobs, seed):
    (jobs.folder / "undivided").touch()
    return run(jobs, seed, slow=0, stateless=False)


@pytest.fixture(autouse=True)
def early_spills(monkeypatch):
    """Where a spill falls decides how floats are summed."""
    monkeypatch.setenv(LIMITS_VARIABLE, "spill_bytes=6000")


@pytest.mark.parametrize("seed", range(int(os.environ.get("DIVISION_SEEDS", "2"))))
def test_any_switch_between_the_loops_and_any_resumption(jobs, monkeypatch, seed):
    chance = random.Random(seed)

    def judge(self, *_):
        self._excess, self.costly_seconds = chance.random() - 0.1, 1.0

    monkeypatch.setattr(pace.Pace, "add", judge)
    monkeypatch.setattr(pace.SlowdownCheck, "look", lambda self: (loop := self._loop) and loop[1]())
    monkeypatch.setattr(ordered_calls, "_WAIT", 0.002)
    write_input(jobs, 60)
    fails = 0 if seed % 2 else 0.03
    assert run(jobs, seed, slow=0.0002, fails=fails) == undivided(jobs, seed)


@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.soak)])
def test_any_division_among_workers(jobs, seed):
    write_input(jobs, 75)
    divided = run(jobs, seed, slow=0.04, workers=4)
    assert len(processes(jobs, "key")) > 1 and len(processes(jobs, "later")) > 1
    if seed == 2:
        assert not repeated(jobs) and len(calls(jobs, "line")) == 75
    assert divided == undivided(jobs, seed)
