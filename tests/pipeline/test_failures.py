"""What is refused before a job starts, and what a failure says."""

import asyncio
import dataclasses
import importlib
import io
import json
import pickle
import random
import subprocess
import sys
import threading
from collections import deque
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import mapreduce_operator as mr
from mapreduce.formats.pairs import PairsWriter
from mapreduce.pipeline.records import pack
from mapreduce_operator.pipeline.compiler import PACK, compile_steps
from mapreduce_operator.pipeline.results import records_in_parts
from mapreduce_operator.pipeline.running import job_for


def failure(dataset):
    with pytest.raises(mr.JobFailed) as raised:
        dataset.collect()
    return str(raised.value)


def test_a_failure_names_the_line_the_operation_and_the_record(script, jobs):
    jobs.write({"in.txt": "1\nn/a\n"})
    result = script("""
        import mapreduce_operator as mr

        def parse(text):
            return int(text)

        with mr.here(faults={"max_attempts": 1}, workers=1):
            mr.read("in.txt").map(str.upper).map(parse).count()
    """)
    assert result.stderr.partition("failed once. ")[2].splitlines()[:6] == [
        "ValueError: invalid literal for int() with base 10: 'N/A'",
        "in map(parse), at script.py, line 7, on the record 'N/A'",
        "from in.txt, offset 2: 'n/a'",
        "Traceback (most recent call last):",
        '  File "script.py", line 4, in parse',
        "    return int(text)",
    ]


def test_a_failure_after_a_shuffle_shows_no_packed_record():
    rows = mr.from_items([{"site": "a"}]).distinct()
    message = failure(rows.group_by("cite").count())
    assert "KeyError: 'cite'\nin group_by('cite'), at " in message
    assert message.endswith("on the record {'site': 'a'}")
    message = failure(rows.group_by("site").map_groups(lambda key, _: [1 / 0]))
    assert "in map_groups(lambda), at " in message and "on the key 'a'" in message


@pytest.mark.parametrize(
    ("build", "phrase"),
    [
        (lambda d: d.flat_map(lambda n: {"n": n}), "may be one record or several"),
        (lambda d: d.group_by().map_groups(lambda k, _: (k, 1)), "may be one record or several"),
        (lambda d: d.group_by().map_groups(lambda _, r: [sum(r) / len(list(r))]), "list(values)"),
        (lambda d: d.filter(lambda _: asyncio.sleep(0, False)), "nothing awaits"),
        (lambda d: d.map(lambda _: asyncio.sleep(0)).filter(bool), "nothing awaits"),
        (lambda d: d.map(lambda _: threading.Lock()), "after map(lambda)"),
        (lambda d: d.group_by(lambda _: object()).count(), "unsupported key"),
        (lambda d: d.join(d.map(str)), "never meet"),
        (lambda d: d.join(d.map(str).union(d.map(str))), "never meet"),
    ],
)
def test_a_mistake_fails_rather_than_give_a_wrong_result(build, phrase):
    assert phrase in failure(build(mr.from_items([7])))


def test_a_field_that_is_not_compared_is_not_lost():
    note = ("note", str, dataclasses.field(default="", compare=False))
    offers = mr.from_items([dataclasses.make_dataclass("Offer", ["price", note])(1, "kept")])
    assert "Offer.note has compare=False" in failure(offers.group_by("price").min())


def test_skipped_records_are_listed_as_the_user_knows_them(jobs):
    def but(bad):
        return lambda record: 1 / (record != bad)

    rows = mr.from_items([{"n": n} for n in range(5)]).filter(but({"n": 0}))
    rows = rows.map_batches(lambda batch: list(filter(but({"n": 1}), batch)))
    rows = rows.sort_by("n").filter(but({"n": 2}))
    pairs = rows.join(mr.from_items([3, 4]), "n", right_on=int).filter(but(({"n": 3}, 3)))
    with mr.here(sequential=True, progress=False, faults={"max_skipped_records": 5}):
        pairs.write("out.jsonl")
    lines = "".join(each.read_text() for each in jobs.folder.glob("out.jsonl/_skipped/*"))
    entries = sorted(map(json.loads, lines.splitlines()), key=lambda entry: entry["step"])
    assert [(each.get("recordKey"), each["record"]) for each in entries] == [
        *((None, {"n": 0}), (None, {"n": 1})),
        *((2, [{"n": 2}]), (3, [3, {"n": 3}])),
    ]


@pytest.mark.parametrize("operation", ["near_distinct", "connected_components"])
def test_a_failure_inside_an_operation_made_of_others_names_the_one_written(operation):
    message = failure(getattr(mr.from_items([{"a": "b"}]), operation)("text"))
    assert "KeyError: 'text'" in message
    assert f"at {operation}() in {__file__}, line " in message


def test_a_row_is_not_written_as_text():
    with pytest.raises(mr.JobFailed, match='text cannot hold a row: write with format="jsonl"'):
        mr.from_items([{"a": 1}]).write("out")


def test_what_cannot_be_pickled_is_refused_by_its_name():
    lock = threading.Lock()

    def helper():
        return lock

    class Client:
        pass

    client = Client()
    client.guard = lock
    for function, name in [(lambda _: helper(), "lock"), (lambda _: client.guard, "client.guard")]:
        with pytest.raises(mr.ManifestError, match=f"the variable `{name}`, which map"):
            mr.read("absent").map(function).collect()
    with pytest.raises(mr.ManifestError, match="item 1 of from_items"):
        mr.from_items([1, lock]).collect()


def test_what_is_too_large_is_refused_by_its_name():
    small, table = 1, random.Random(0).randbytes(900_000)
    with pytest.raises(mr.ManifestError, match=r"on a cluster may have 1,000,000.*`table`"):
        mr.read("absent").map(lambda n: table[n + small]).manifest("out")
    with pytest.raises(mr.ManifestError, match="the list given to from_items"):
        mr.from_items([table, table]).manifest("out")


def test_another_python_is_refused_with_the_command_for_its_image(jobs):
    jobs.write({"in": ""})
    manifest = mr.read("in").manifest("out")
    code = manifest["spec"]["code"]
    code["inline"] = code["inline"].replace(f'python="3.{sys.version_info.minor}"', 'python="3.9"')
    with pytest.raises(mr.JobFailed, match=r"docker build --build-arg PYTHON=3\.9"):
        mr.run(manifest, sequential=True)


def test_mistakes_in_building_are_refused_at_once():
    numbers = mr.from_items([1])
    with pytest.raises(mr.ManifestError, match="colums: unknown field"):
        mr.read("in", colums=["a"])
    with pytest.raises(TypeError, match="no option retry"):
        numbers.map(str, retry=1)
    with pytest.raises(TypeError, match="descending is True or False"):
        numbers.sort_by([0, 1], descending=[False, True])
    with pytest.raises(ValueError, match="only inside its repeat"):
        numbers.repeat(lambda each: mr.from_items(each.collect()))
    with pytest.raises(ValueError, match="cannot be inside another"):
        numbers.repeat(lambda outer: outer.repeat(lambda inner: inner)).explain()
    with pytest.raises(mr.ManifestError, match="temporary="), mr.cluster():
        numbers.collect()


def read_back(packed, classes=None):
    writer = PairsWriter(file := io.BytesIO())
    writer.write([None], [packed])
    writer.close()
    file.seek(0)
    parts = iter([("part-00000.pairs", file)])
    return next(records_in_parts(parts, classes or {}, is_trusted=False))


def test_results_from_a_cluster_may_be_of_a_class_in_an_own_module(jobs, monkeypatch):
    jobs.write({"own_shapes.py": "class Shape: pass\ndef make(_): return Shape()"})
    monkeypatch.syspath_prepend(jobs.folder)
    shapes = importlib.import_module("own_shapes")
    job = job_for(compile_steps(mr.read("in").map(shapes.make)._vertex, PACK), {"path": "out"})
    assert type(read_back(pack(shapes.Shape()), job.classes)) is shapes.Shape


def test_results_from_a_cluster_may_hold_only_data():
    record = [datetime.now(ZoneInfo("Europe/Oslo")), deque([1]), {1}, np.float32(2), np.arange(1)]
    assert read_back(pack(record)) == record
    for named in (print, subprocess.Popen):
        with pytest.raises(mr.CommandError, match="may hold only data"):
            read_back(pickle.dumps(named))
