"""What the model does not show: steps, formats, options, and what is read or computed."""

import asyncio
import dataclasses
import enum
import json
import os
import threading
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import mapreduce_operator as mr
from mapreduce import task
from mapreduce.shuffle import MapOutputWriter


def logger(path):
    """A function that notes each record in a file, and passes it on."""
    path = Path(path).absolute()

    def note(record):
        with path.open("a") as log:
            log.write(f"{record}\n")
        return record

    return note


def logged(path):
    return Path(path).read_text().split()


def parts(folder):
    return "".join(part.read_text() for part in sorted(Path(folder).glob("part-*")))


def test_operations_fuse_and_keep_their_names(capsys):
    def is_long(line):
        return len(line) > 3

    words = mr.read("absent/*.txt").filter(is_long).flat_map(str.split)
    counts = words.group_by().count().map(lambda pair: pair[1])
    (step,) = counts.manifest("out")["spec"]["steps"]
    assert step["combiner"] == {"builtin": "sum"}
    assert "filter(is_long) > flat_map(split)" in step["inputs"][0]["mapper"]["function"]
    counts.explain()
    assert capsys.readouterr().out == (
        "1-count\n"
        "  map     absent/*.txt > filter(is_long) > flat_map(split) > group_by() > count()\n"
        "  reduce  count() > map(lambda)\n"
    )


def test_a_long_chain_is_cut_where_python_needs_it():
    dataset = mr.from_items([0])
    for _ in range(25):
        dataset = dataset.flat_map(lambda n: [n + 1]).filter(bool)
    assert dataset.collect() == [25]


def test_a_dataset_that_is_used_twice_is_computed_once():
    numbers = mr.from_items(range(3)).map(logger("log"))
    assert numbers.join(numbers.map(lambda n: n + 1)).collect() == [(1, 1), (2, 2)]
    assert logged("log") == ["0", "1", "2"]


def test_take_reads_only_what_it_needs(jobs):
    jobs.write({"in/a": "".join(f"{n}\n" for n in range(1000)), "in/b.gz": "not an archive"})
    numbers = mr.read("in").map(logger("log")).map(int)
    assert numbers.take(5) == [0, 1, 2, 3, 4]
    assert len(logged("log")) == 5
    Path("log").unlink()
    assert numbers.filter(lambda n: n % 10 == 9).take(6) == [9, 19, 29, 39, 49, 59]
    assert logged("log") == list(map(str, range(96))), "no record is paid for twice"
    assert mr.read("in", start_at=2, limit=4).filter(lambda n: n != "2").take(2) == ["3"]
    assert mr.from_items("ab").union(numbers).take(3) == ["a", "b", 0]
    assert mr.from_items("ab").take(3) == ["a", "b"]


def test_records_are_lines_rows_or_what_a_reader_yields(jobs):
    jobs.write({"a.txt": "x\n", "b.csv": "n\n1\n", "c.jsonl": "null\n[2]\n", "d": "yz"})
    mr.from_items([("k", 1), 5]).write("pairs", format="pairs")
    sources = [
        mr.read([Path("a.txt"), "b.csv", "c.jsonl", "pairs"]),
        mr.read("d", format="file"),
        mr.read("d", format="fixed", record_size=1),
        mr.read("d", reader=lambda file: [{"size": len(file.read())}]),
    ]
    assert mr.Dataset.union(*sources).collect() == [
        *("x", {"n": "1"}, None, [2], ("k", 1), 5),
        *(("d", b"yz"), b"y", b"z", {"size": 2}),
    ]


def test_more_paths_than_a_step_has_inputs_keep_their_order(jobs):
    jobs.write({f"{n}.txt": f"{n}\n" for n in range(34)})
    order = [*range(33, -1, -1)]
    assert mr.read([f"{n}.txt" for n in order]).map(int).collect() == order


def test_the_items_of_a_table_are_its_rows():
    assert mr.from_items(pa.table({"n": [1, 2]}).to_pandas()).collect() == [{"n": 1}, {"n": 2}]


def test_records_are_written_as_rows():
    @dataclasses.dataclass
    class Visit:
        site: str | None
        tags: list

    visits = mr.from_items([Visit("a", [Visit("b", [])]), Visit(None, [])])
    visits.write(Path("visits.jsonl"))
    assert json.loads(parts("visits.jsonl").split("\n")[0]) == {
        "site": "a",
        "tags": [{"site": "b", "tags": []}],
    }
    sites = visits.group_by("site").count()
    sites.write("sites.csv")
    assert parts("sites.csv") == "key,value\n,1\na,1\n"
    sites.filter(all).write("sites")
    assert parts("sites") == "a\t1\n"
    assert sites.to_arrow().to_pydict() == {"key": [None, "a"], "value": [1, 1]}
    assert list(visits.to_pandas().columns) == ["site", "tags"]
    assert (visits.count(), visits.filter(lambda _: False).to_arrow().num_rows) == (2, 0)
    visits.write(
        "own",
        folder=lambda row: str(row["site"]),
        writer=lambda file, rows: file.write(b"%d" % len(list(rows))),
    )
    assert (parts("own/a"), parts("own/None")) == ("1", "1")


def test_batches_are_lists_or_arrow_and_tables_keep_their_types(jobs):
    pq.write_table(pa.table({"n": pa.array([1, 2, 3], pa.int8())}), "in.parquet")
    jobs.write({"in.txt": "a\nb\nc\n", "in.jsonl": '{"a": 1}\n{"b": "x"}\n'})
    assert mr.read("in.txt").map_batches(lambda lines: [lines], 2).collect() == [["a", "b"], ["c"]]
    assert mr.read("in.jsonl").map_batches(lambda rows: rows).collect() == [{"a": 1}, {"b": "x"}]
    rows = mr.read("in.parquet")
    halves = rows.distinct("n").map_batches(
        lambda batch: pa.table({"half": [n / 2 for n in batch["n"].to_pylist()]}).cast(
            pa.schema({"half": pa.float32()})
        ),
        arrow=True,
    )
    assert halves.collect() == [{"half": 0.5}, {"half": 1.0}, {"half": 1.5}]
    rows.map_batches(lambda batch: batch.slice(1), arrow=True).write("out.parquet")
    assert pq.read_table("out.parquet") == pq.read_table("in.parquet").slice(1)


def test_a_table_that_a_function_gives_for_a_group_is_its_rows():
    groups = mr.from_items([1, 2]).group_by(lambda _: 0)
    found = groups.map_groups(lambda _, numbers: pa.table({"n": list(numbers)})).collect()
    assert found == [{"n": 1}, {"n": 2}]


def test_a_class_is_made_once_in_a_slot(jobs):
    note = logger("log")

    class Scale:
        def __init__(self):
            self.factor = note(10)

        def __call__(self, line):
            return int(line) * self.factor

    jobs.write({"in": "1\n2\n3\n"})
    both = mr.read("in", split_size=2).union(mr.from_items("4"))
    assert both.map(Scale).collect() == [10, 20, 30, 40]
    assert logged("log") == ["10"]


def test_options_apply_to_their_operation_alone():
    before, after, tried = logger("before"), logger("after"), logger("tried")
    path = Path("tried").absolute()

    def flaky(n):
        tried(n)
        if logged(path).count(str(n)) < 2:
            raise OSError("try again")
        return n

    def on_main_thread(n):
        assert threading.current_thread() is threading.main_thread()
        return after(n)

    numbers = mr.from_items([1, 2]).map(before).map(flaky, retries=1, concurrency=2)
    assert numbers.map(on_main_thread).collect() == [1, 2]
    assert (logged("before"), logged("after")) == (["1", "2"], ["1", "2"])
    assert Counter(logged("tried")) == {"1": 2, "2": 2}


def test_a_rate_limit_counts_only_the_calls_of_its_operation():
    """The records that the filter drops would take many minutes at this rate."""
    few = mr.from_items(range(2000)).filter(lambda n: n < 2)
    assert few.map(str, rate_limit="3/s").collect() == ["0", "1"]


def test_only_its_own_step_gets_an_operations_workers():
    large = {"resources": {"limits": {"memory": "30Gi"}}}
    dataset = mr.read("in").map(int).map_batches(list, workers=large).group_by().count()
    steps = dataset.manifest("out")["spec"]["steps"]
    assert [step.get("workers") for step in steps] == [None, large, None]


def test_async_functions_work_inside_a_running_event_loop():
    async def is_odd(n):
        await asyncio.sleep(0)
        return n % 2

    class Twice:
        async def __call__(self, n):
            yield n
            yield n

    async def total(key, numbers):
        return [sum(numbers)]

    async def main():
        odd = mr.from_items(range(4)).filter(is_odd).flat_map(Twice)
        with mr.here(workers=1):
            return odd.group_by().map_groups(total).collect()

    assert asyncio.run(main()) == [2, 6]


def test_a_join_holds_neither_side_of_a_key(monkeypatch):
    monkeypatch.setattr("mapreduce.pipeline.joining._HELD_BYTES", 200)
    pairs = mr.from_items("ab").join(mr.from_items(range(10)), lambda _: 0).collect()
    assert pairs == [(letter, n) for letter in "ab" for n in range(10)]


@pytest.mark.parametrize("counter", [None, "moved"])
def test_a_loop_with_a_join_finds_components(counter):
    edges = mr.from_items([(1, 2), (2, 3), (3, 4), (8, 9)]).flat_map(lambda e: [e, e[::-1]])

    def lowest(node, labels):
        own, *offered = (label for _, label in labels)
        task.count("moved", min(offered) < own)
        yield node, min(own, *offered)

    def spread(labels):
        offers = labels.join(edges, 0).map(lambda pair: (pair[1][1], pair[0][1]))
        return labels.union(offers).group_by(0).map_groups(lowest)

    labels = edges.map(lambda edge: (edge[0], edge[0])).distinct()
    settled = labels.repeat(spread, while_counted=counter).collect()
    assert dict(settled) == {1: 1, 2: 1, 3: 1, 4: 1, 8: 8, 9: 8}
    with pytest.raises(mr.JobFailed, match="has not settled"):
        labels.repeat(spread, while_counted=counter, max_rounds=2).collect()


def test_a_manifest_runs_by_itself(jobs):
    jobs.write({"data/09/in": "a b\n"})
    words = mr.read("pvc://data/$(day)").flat_map(str.split)
    manifest = words.manifest("pvc://data/out", name="words", namespace="ml", params={"day": "1"})
    assert manifest["metadata"] == {"name": "words", "namespace": "ml"}
    jobs.write({"job.yaml": yaml.safe_dump(manifest)})
    mr.run("job.yaml", params={"day": "09"}, sequential=True)
    assert parts("data/out") == "a\nb\n"

    listed = mr.from_items("cd").manifest("letters")
    assert [each["kind"] for each in listed["items"]] == ["ConfigMap", "MapReduceJob"]
    mr.run(listed, sequential=True)
    assert parts("letters") == "c\nd\n"


def test_run_takes_pathlib_paths(jobs):
    jobs.write({"in": "a\n"})
    spec = {"inputs": [{"path": Path("in")}], "output": {"path": Path("out")}}
    code = {"inline": "def mapper(_, line): yield None, line"}
    mr.run({"metadata": {"name": "copy"}, "spec": spec | {"code": code}}, sequential=True)
    assert parts("out") == "a\n"


def test_a_slow_fused_step_is_shared_among_the_workers():
    class Slow:
        def __call__(self, n):
            time.sleep(0.05)
            return n, os.getpid()

    with mr.here(workers=2):
        found = mr.from_items(range(80)).filter(lambda n: n != 3).map(Slow).collect()
    assert [n for n, _ in found] == [n for n in range(80) if n != 3]
    assert len({process for _, process in found}) == 2


def test_counting_split_words_gives_what_any_other_function_would():
    lines = mr.from_items(["a b a", "", "no a", "b\ta"]).filter(lambda line: "no" not in line)
    for before in (lines, lines.flat_map(str.splitlines)):
        assert dict(before.flat_map(str.split).group_by().count().collect()) == {"a": 3, "b": 2}
    with pytest.raises(mr.JobFailed, match=r"in flat_map\(.*split\).*on the record 7"):
        mr.from_items([7]).flat_map(str.split).group_by().count().collect()


def test_counted_items_keep_their_types_whatever_holds_them():
    color = enum.StrEnum("Color", ["red"]).red
    lists = mr.from_items([["a", 1, None], ["a", color, [1], {"b": 2}], (1, "a"), [], None])
    counts = lists.flat_map(lambda items: items).group_by().count().collect()
    expected = [("a", 3), (1, 2), (None, 1), (color, 1), ([1], 1), ({"b": 2}, 1)]
    assert sorted(map(repr, counts)) == sorted(map(repr, expected))


@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        (lambda n: [1 / n], r"in flat_map.*on the record 0"),
        (lambda n: (1 / n for _ in "a"), r"in flat_map.*on the record 0"),
        (lambda n: "word", r"(?s)one record or several.*in flat_map.*on the record 0"),
        (lambda n: ["a", range(n)], r"in group_by.*on the record range"),
    ],
)
def test_a_failure_in_counting_items_names_its_operation(function, phrase):
    with pytest.raises(mr.JobFailed, match=phrase):
        mr.from_items([0]).flat_map(function).group_by().count().collect()


def test_a_map_task_holds_only_some_of_the_records_that_it_shuffles(monkeypatch):
    spilled_at, spill = [], MapOutputWriter._spill
    monkeypatch.setattr(
        MapOutputWriter, "_spill", lambda writer: (spilled_at.append(writer.pairs), spill(writer))
    )
    large = mr.from_items([10]).flat_map(range).map(lambda n: (n % 7, n, bytes(1 << 20)))
    assert sorted(large.distinct(0).map(lambda record: record[1]).collect()) == list(range(7))
    assert 0 < spilled_at[0] <= 4
