import gc
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mapreduce import task
from mapreduce.errors import JobError


def test_classes_are_made_for_each_attempt_and_closed(stage):
    job = stage(
        """
        class mapper:
            def __init__(self): self.lines = 0
            def __call__(self, _, line): self.lines += 1
            def close(self): yield "lines", self.lines

        class combiner:
            def __init__(self): self.held = []
            def __call__(self, key, values): self.held.append((key, sum(values)))
            def close(self): return self.held

        class reducer:
            def __call__(self, key, values): yield key, str(list(values))
            def close(self): yield "the", "end"
        """,
        "a\nb\nc\n",
        inputs=[{"path": "in", "splitSize": 4}],
    )
    assert job.run() == ["lines\t[2, 1]", "the\tend"]


def test_task_describes_the_attempt(stage):
    job = stage(
        """
        import numpy as np
        from mapreduce import task
        def mapper(_, line):
            task.count(f"{task.id} {task.attempt} {task.round} {task.input_path}", np.int8(100))
            task.count(task.params["name"], np.True_)
            task.count("previous", task.previous["never counted"])
        """,
        {"in/a": "1\n2\n", "in/b": "3\n"},
        params={"name": "lines"},
    )
    success, _ = job.map(number=2)
    assert success.counters == {
        "s0-map-00000 2 0 in/a": 200,
        "s0-map-00000 2 0 in/b": 100,
        "lines": 3,
        "previous": 0,
    }
    assert {type(total) for total in success.counters.values()} == {int}


def test_built_in_counts(stage):
    source = "def mapper(_, line): return [(word, 1) for word in line.split()]"
    steps = [{"mapper": {"function": "mapper"}, "reducer": {"builtin": "sum"}}]
    job = stage(source, "a b a\nb c\n", steps=steps, partitions=3)
    assert sorted(job.run()) == ["a\t2", "b\t2", "c\t1"]
    expected = {
        "input_records": 2,
        "input_bytes": 10,
        "local_bytes": 10,
        "map_output_records": 5,
        "reduce_groups": 3,
        "output_records": 3,
        "output_bytes": 12,
    }
    assert {name: job.count(name) for name in expected} == expected
    assert job.count("shuffled_bytes") == job.count("intermediate_bytes") > 0


def test_a_function_partitioner(stage):
    source = """
        def mapper(_, line): yield int(line), None
        def partitioner(key, partitions): return key % partitions
        def reducer(key, _): yield key, None
        """
    job = stage(source, "5\n4\n3\n2\n0\n", partitions=3)
    job.run()
    assert job.parts() == [["0", "3"], ["4"], ["2", "5"]]


def test_a_join_reports_each_inputs_key_types(stage):
    job = stage(
        "def number(_, line): yield int(line), 1\ndef text(_, line): yield line, 1",
        {"a": "1", "b": "1"},
        inputs=[{"path": "a", "mapper": {"function": "number"}}, {"path": "b"}],
        steps=[{"mapper": {"function": "text"}, "reducer": {"builtin": "identity"}}],
    )
    assert [job.map(index)[0].key_types for index in (0, 1)] == [{0: ["number"]}, {1: ["string"]}]


@pytest.mark.parametrize("skips", [0, 1])
@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("yield pa.record_batch({'key': n, 'value': s})", [(1, "x"), (2, "y")]),
        ("return pa.table({'key': n, 's': s})", [(1, {"s": "x"}), (2, {"s": "y"})]),
        ("return pa.record_batch({'key': n})", [(1, None), (2, None)]),
        ("yield pa.record_batch({'value': n})", [(None, 1), (None, 2)]),
        ("return batch", [(None, {"n": 1, "s": "x"}), (None, {"n": 2, "s": "y"})]),
        (
            "yield 0, 'a'; yield pa.table({'key': [0], 'value': ['b']}); yield 0, 'c'",
            [(0, "a"), (0, "b"), (0, "c")],
        ),
        ("return None", []),
    ],
)
def test_what_a_batch_mapper_may_give(stage, output, expected, skips):
    source = f"""
        import pyarrow as pa
        def f(batch):
            n, s = batch["n"], batch["s"]
            {output}
        def show(key, values): return [(None, repr((key, value))) for value in values]
        """
    job = stage(
        source,
        {"in/a.jsonl": '{"n": 1, "s": "x"}\n{"n": 2, "s": "y"}\n'},
        steps=[{"mapper": {"function": "f", "batchSize": 10}, "reducer": {"function": "show"}}],
        faults={"maxSkippedRecords": skips},
    )
    assert job.run() == list(map(repr, expected))


def test_a_map_only_batch_class(stage):
    source = """
        class Sizes:
            def __call__(self, batch): yield "rows", batch.num_rows; yield batch.slice(0, 1)
            def close(self): yield "closed", None
        """
    job = stage(source, "a\nb\nc\n", steps=[{"mapper": {"function": "Sizes", "batchSize": 2}}])
    assert job.run() == ["rows\t2", "0\ta", "rows\t1", "4\tc", "closed"]
    assert job.count("input_records") == 3


def test_a_reader_a_writer_and_folders(stage):
    job = stage(
        """
        from mapreduce import task
        def read(file):
            return ((task.input_path, item) for item in file.read().split(b";"))
        def write(file, pairs):
            file.write(b"+".join(value for _, value in pairs))
        def folder(key, value):
            return key[-1]
        """,
        {"in/a": "1;2", "in/b": "3"},
        inputs=[{"path": "in", "reader": "read"}],
        output={"path": "out", "writer": "write", "folder": {"function": "folder"}},
    )
    job.run()
    parts = {part.parent.name: part.read_text() for part in job.folder.glob("out/*/part-*")}
    assert parts == {"a": "1+2", "b": "3"}


def test_what_a_reader_yields_is_checked_when_there_is_no_mapper(stage):
    job = stage("def read(file): yield 1, file", inputs=[{"path": "in", "reader": "read"}])
    with pytest.raises(JobError, match="unsupported value"):
        job.run()


@pytest.mark.parametrize("skips", [0, 1])
@pytest.mark.parametrize(
    "source",
    [
        "def mapper(k, v): task.look()",
        "def mapper(k, v): task.look()\ndef reducer(k, vs): pass",
        "def mapper(k, v):\n for _ in range(50 * (k == 0)): task.count('n', 0); task.look()",
        "def mapper(k, v):\n for _ in range(50 * (k == 0)): yield k, v; task.look()",
        "def reducer(k, vs): task.look()",
        "def mapper(k, v): yield 0, v\ndef reducer(k, vs):\n for _ in vs: task.look()",
    ],
)
def test_every_record_value_pair_and_count_shows_as_progress(stage, monkeypatch, source, skips):
    job = stage(
        f"from mapreduce import task\n{source}", "a\n" * 50, faults={"maxSkippedRecords": skips}
    )
    seen = []
    monkeypatch.setattr(task, "look", lambda: seen.append(job.progress.how_far()), raising=False)
    job.run()
    assert len({steps for steps, _ in seen}) == 50
    fractions = [fraction for _, fraction in seen]
    assert fractions == sorted(fractions)
    assert 0 <= fractions[0] <= fractions[-1] <= 1
    if source == "def mapper(k, v): task.look()":
        assert fractions[25] == pytest.approx(0.5, abs=0.03)


def test_the_collector_rests_until_the_code_makes_cycles(stage):
    source = """
        import gc
        from mapreduce import task
        kept = []
        class Cycle:
            alive = 0
            def __init__(self): self.me = self; Cycle.alive += 1
            def __del__(self): Cycle.alive -= 1
        def mapper(_, line):
            kept.extend([] for _ in range(150_000))
            yield "interval", gc.get_threshold()[0]
            for _ in range(100_000): Cycle()
            yield "garbage", max(Cycle().alive for _ in range(20_000))
        """
    gc.collect()  # Earlier tests' garbage would count as the mapper's.
    usual = gc.get_threshold()
    results = dict(line.split("\t") for line in stage(source).run())
    assert int(results["interval"]) > 10 * usual[0]
    assert int(results["garbage"]) <= 2 * usual[0]
    assert gc.get_threshold() == usual


@pytest.mark.parametrize("skips", [0, 1])
def test_values_keep_their_types_and_are_captured_when_yielded(stage, skips):
    source = """
        from collections import Counter
        seen = Counter()
        def mapper(_, line):
            seen[line] += 1
            yield [1, "k"], seen
        def reducer(key, values): yield repr(key), repr(list(values))
        """
    job = stage(source, "a\na\n", faults={"maxSkippedRecords": skips})
    assert job.run() == ["(1, 'k')\t[Counter({'a': 1}), Counter({'a': 2})]"]


def test_parquet_copies_with_its_column_types(stage):
    table = pa.table({"n": pa.array([1], pa.int32()), "key": pa.array([1], pa.timestamp("ns"))})
    file = io.BytesIO()
    pq.write_table(table, file)
    output = {"path": "copy", "format": "parquet"}
    job = stage(None, {"in/a.parquet": file.getvalue()}, steps=[{}], output=output)
    job.run()
    assert pq.read_table(job.folder / "copy") == table
