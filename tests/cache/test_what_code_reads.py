"""A param or a fact of the task counts wherever it can be read."""

import functools
import hashlib
import sys

import pytest

from mapreduce import task
from mapreduce.pipeline.reach import _Walk
from mapreduce.usercode.libraries import Libraries
from mapreduce.usercode.task_facts import TASK_ID, read_by_commands, read_by_functions
from tests.cache.daily import day

LIBRARY = """
def unit():
    from mapreduce import task
    return task.params["unit"]

def unit_of(given):
    return getattr(given, "params")["other"]
"""


def install(folder, files):
    listed = [
        f"{name},sha256={hashlib.sha256(text.encode()).hexdigest()},1"
        for name, text in files.items()
    ]
    about = {"METADATA": "Name: units\nVersion: 1\n", "RECORD": "\n".join(listed)}
    for name, text in (files | {f"units-1.dist-info/{n}": t for n, t in about.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def units(daily, monkeypatch):
    install(daily.folder / "site", {"units.py": LIBRARY})
    monkeypatch.syspath_prepend(daily.folder / "site")
    monkeypatch.setenv("PYTHONPATH", str(daily.folder / "site"), prepend=":")
    daily.code += "import units\n"
    yield
    sys.modules.pop("units", None)


def test_a_library_that_imports_task_in_a_function(daily, units):
    daily.edit("word.lower()", "word + units.unit()")
    daily.run(params={"unit": "m", "scheduledTime": "1"})
    daily.add(1)
    assert daily.check(params={"unit": "m", "scheduledTime": "2"}) == {day(1), "reducer"}
    daily.check(params={"unit": "km"})
    assert daily.use[0].reason == "the param `unit` changed"


def test_a_library_that_is_given_task(daily, units):
    daily.edit("word.lower()", "word + units.unit_of(task)")
    daily.run(params={"other": "m"})
    daily.check(params={"other": "km"})


def test_a_library_built_again_with_other_data_is_another(tmp_path):
    def identity(table):
        install(tmp_path, {"units/__init__.py": "", "units/table.json": table})
        return Libraries().providing("units", str(tmp_path))[0].identity

    assert identity("1") == identity("1") != identity("2")


def test_a_param_that_only_a_commands_program_reads(daily):
    daily.code, daily.spec = None, {"steps": [{"mapper": {"command": "date -d @0 +%H"}}]}
    assert set(daily.run(params={"TZ": "UTC0"}).lines) != set(
        daily.run(params={"TZ": "MSK-3"}).lines
    )


def test_a_commands_mapper_is_kept_when_the_reducer_becomes_a_command(daily):
    daily.code += "def number(key, values):\n    yield key, len(list(values))\n"
    mapper = {"mapper": {"command": "cat"}}
    daily.run(steps=[mapper | {"reducer": {"function": "number"}}])
    daily.check(steps=[mapper | {"reducer": {"command": "uniq -c"}}])
    assert (daily.use[0].maps_reused, daily.use[0].maps_run) == (3, 0)


@pytest.mark.parametrize(
    ("text", "is_read"),
    [
        ("#!/usr/bin/env python\nos.environ['tag'], os.environ.get('a', 1), getenv('b')", False),
        ("os.environ['d' + 'ay']", True),
        ("os.getenv(name)", True),
        ("dict(os.environ)", True),
        ("echo ${!name}", True),
        ("env | sort", True),
    ],
)
def test_a_command_that_works_out_a_variables_name_may_read_any(text, is_read):
    assert bool(read_by_commands([text.encode()], ["day"], is_all=True).params) == is_read


@pytest.mark.parametrize(
    ("source", "params", "reads_id"),
    [
        ("lambda x: task.params['a'] + task.params.get('b') + t.params.get('c', '')", "abc", False),
        ("lambda x: [task.count(y) or y.id for y in x]", "", False),
        ("lambda x: task.params.get('a' + x)", "*", False),
        ("lambda x: task.params['a' if x else 'b']", "*", False),
        ("lambda x: dict(task.params)", "*", False),
        ("lambda x: t.id", "", True),
        ("lambda x: getattr(t, x)", "*", True),
        ("partial(lambda given, x: given.id, task)", "*", True),
    ],
)
def test_what_a_pipelines_function_reads(source, params, reads_id):
    known = {"__name__": "__main__", "task": task, "t": task, "partial": functools.partial}
    (walk := _Walk()).digest(eval(source, known))
    read = read_by_functions(walk.uses)
    assert (read.params, TASK_ID in read.facts) == (set(params), reads_id)
