import gzip
import io
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce import task
from mapreduce.formats.pairs import PairsWriter
from tests.slices.costly import calls, costly

PARTITIONS = 5
KEYS = [f"{number:07d}" for number in range(40_000)]
BY_VALUE = """
    from mapreduce import task
    def mapper(_, record):
        task.count("records")
        yield record["k"] if isinstance(record, dict) else record[:7], None
    """


def sorting(mapper=None, **more):
    step = {"partitioner": {"builtin": "range"}, "reducer": {"builtin": "identity"}, **more}
    return [{"mapper": mapper or {"function": "mapper"}, "partitions": PARTITIONS, **step}]


def text(keys, padding=40):
    return "".join(f"{key}{'.' * padding}\n" for key in keys)


def parquet(keys):
    file = io.BytesIO()
    pq.write_table(pa.table({"k": keys}), file, row_group_size=15_000)
    return file.getvalue()


def pairs(keys):
    file = io.BytesIO()
    writer = PairsWriter(file)
    for start in range(0, len(keys), 200):
        writer.write([None] * 200, keys[start : start + 200])
    writer.close()
    return file.getvalue()


def assert_sorted_evenly(job, keys):
    assert job.run() == keys
    sizes = [len(part) for part in job.parts()]
    assert max(sizes) < 1.2 * len(keys) / PARTITIONS, sizes


@pytest.mark.parametrize(
    "given",
    [
        lambda: {"in/a": text(random.Random(1).sample(KEYS, len(KEYS)))},
        lambda: {"in/a.gz": gzip.compress(text(KEYS, 0).encode(), 1)},
        lambda: {"in/a.parquet": parquet(KEYS)},
        lambda: {f"in/{n:03d}": text(KEYS[n * 200 : n * 200 + 200]) for n in range(200)},
        lambda: {f"in/{n}": text(KEYS[n::3]) for n in range(3)},
    ],
    ids=["shuffled", "gzip", "parquet", "small files", "each file sorted"],
)
def test_parts_are_even_however_the_input_lies(stage, given):
    job = stage(BY_VALUE, given(), steps=sorting())
    assert job.planned.counters == {}
    assert_sorted_evenly(job, KEYS)
    assert job.counter("records") == len(KEYS)


@pytest.mark.parametrize(
    "given",
    [
        lambda: {"in/a": text(KEYS)},
        lambda: {"in/a.csv": "k,padding\n" + text(f"{key}," for key in KEYS)},
        lambda: {"in/a.pairs": pairs([key + "." * 40 for key in KEYS])},
    ],
    ids=["text", "csv", "pairs"],
)
def test_a_file_that_splits_is_sampled_without_scanning_it(stage, monkeypatch, given):
    monkeypatch.setattr("mapreduce.runner.sample_reader._MAX_SCANNED_RECORDS", 0)
    assert_sorted_evenly(stage(BY_VALUE, given(), steps=sorting()), KEYS)


def test_a_batch_mapper_is_sampled_in_descending_order(stage):
    source = "def f(batch): return batch.select(['value']).rename_columns(['key'])"
    steps = sorting({"function": "f", "batchSize": 1000}, order=["desc"])
    assert_sorted_evenly(stage(source, text(KEYS, 0), steps=steps), KEYS[::-1])


def test_one_record_may_give_all_the_keys_even_from_close(stage):
    source = """
        class mapper:
            def __call__(self, _, line): self.count = int(line)
            def close(self): return ((f"{n:07d}", None) for n in range(self.count))
        """
    assert_sorted_evenly(stage(source, str(len(KEYS)), steps=sorting()), KEYS)


def test_the_sample_is_small_and_the_same_every_time(stage, monkeypatch):
    seen = []
    monkeypatch.setattr(task, "look", seen.append, raising=False)
    source = "from mapreduce import task\ndef mapper(k, v): task.look(k); yield v, None"
    first, second = (stage(source, text(KEYS), steps=sorting()).plan for _ in range(2))
    assert first.boundaries == second.boundaries
    assert len(first.boundaries) == PARTITIONS - 1
    assert len(seen) / 2 < len(KEYS) / 7


@pytest.mark.soak
@pytest.mark.parametrize("cache", [{}, {"cache": {"path": "cache"}}], ids=["", "cache"])
@pytest.mark.parametrize("before", [[], [{"mapper": {"builtin": "identity"}}]], ids=["", "step"])
def test_slow_calls_from_all_over_a_large_input_are_not_repeated(jobs, before, cache):
    jobs.write({"in/a": text(KEYS[:1500], 400)})
    code = costly(jobs, "def mapper(_, line): pay(line[:7], 0.0005); yield line[:7], None")
    inputs = [{"path": "in", "splitSize": "300000"}]
    result = jobs.run(code, steps=before + sorting(), inputs=inputs, **cache).succeeded()
    assert calls(jobs) == dict.fromkeys(KEYS[:1500], 1)
    assert all(result.parts.values())


def test_bad_records_in_the_sample_are_left_to_the_map_tasks(jobs):
    source = """
        import os
        def mapper(_, number):
            if number == 5:
                os.abort()
            yield 0 // (number - 6) + number, None
        """
    lines = "".join(f"{number}\n" for number in range(20)) + "{broken\n"
    jobs.write({"in/a.jsonl": lines})
    # The sample is searched only once it has killed a process.
    result = jobs.run(source, steps=sorting(), faults={"maxSkippedRecords": 3}, processes=1)
    assert result.succeeded().lines == [str(n) for n in range(20) if n not in (5, 6)]
    assert all(result.parts.values())


def test_an_empty_input(stage):
    assert stage(BY_VALUE, "", steps=sorting()).run() == []
