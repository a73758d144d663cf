"""A param or a fact of the task counts wherever it can be read."""

import functools
import hashlib
import importlib.util
import io
import marshal
import sys
import tarfile
import zipfile

import pytest

from mapreduce import task
from mapreduce.pipeline.reach import _Walk
from mapreduce.usercode import remembered_params
from mapreduce.usercode.libraries import Libraries
from mapreduce.usercode.task_facts import TASK_ID, read_by_commands, read_by_functions
from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from tests.cache.daily import day
from tests.cache.test_what_runs import EVERY_DAY, MAP, REDUCE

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


COMPILED = """
import functools, operator, os, time
from mapreduce import task

unit = lambda: task.params.get("unit", "none")
remembered = functools.cache(unit)
every = lambda: str(dict(task.params))
id = lambda: task.id
path = lambda: task.input_path
before = lambda: str(task.previous["lines"])
slow = lambda: time.sleep(0.004) or unit()
without_a_frame = functools.partial(operator.getitem, task.params, "unit")
remembered_without_a_frame = functools.cache(without_a_frame)

def in_a_child(function):
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.write(writing, function().encode())
        os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as file:
        return file.read()
"""


@pytest.fixture
def compiled(daily, monkeypatch):
    """A module whose source nobody can read. Each run imports it anew, as a new process would."""
    code = marshal.dumps(compile(COMPILED, "gone.py", "exec"))
    daily.jobs.write({"site/opaque.pyc": importlib.util.MAGIC_NUMBER + bytes(12) + code})
    monkeypatch.syspath_prepend(daily.folder / "site")
    monkeypatch.setenv("PYTHONPATH", str(daily.folder / "site"), prepend=":")
    daily.code += "import sys\nsys.modules.pop('opaque', None)\nimport opaque\n"
    yield
    sys.modules.pop("opaque", None)


@pytest.mark.parametrize("reader", ["remembered", "slow"])
def test_compiled_code_that_reads_a_param(daily, compiled, reader):
    daily.edit("word.lower()", f"word + opaque.{reader}()")
    daily.spec = {"steps": [MAP | REDUCE | {"partitioner": {"builtin": "range"}}], "partitions": 2}
    daily.run(params={"scheduledTime": "1"})
    assert daily.check(params={"unit": "m", "scheduledTime": "1"}) == EVERY_DAY | {"reducer"}
    assert daily.use[0].reason == "a param that a library may read changed"
    daily.add(1)
    daily.run(params={"unit": "m", "scheduledTime": "2"})
    assert daily.calls == {day(1), "reducer"}


@pytest.mark.parametrize("first", [{}, {"unit": "m"}])
def test_compiled_code_that_reads_a_param_in_a_child_process(daily, compiled, first):
    daily.code += "def one(_, line):\n    yield line, opaque.in_a_child(opaque.unit)\n"
    daily.spec = {"steps": [{"mapper": {"function": "one"}}]}
    daily.run(params=first)
    assert all(line.endswith("km") for line in daily.run(params={"unit": "km"}).lines)
    daily.run(params={"unit": "km", "scheduledTime": "1"})
    assert (daily.use[0].maps_reused, daily.use[0].maps_run) == (3, 0)


def test_compiled_code_that_remembers_a_param_from_an_earlier_step(daily, compiled):
    daily.code += (
        "def first(_, line):\n    yield line, task.params['unit'] == opaque.remembered()\n"
    )
    daily.code += "def second(line, _):\n    yield line, opaque.remembered()\n"
    daily.spec = {"steps": [{"mapper": {"function": name}} for name in ("first", "second")]}
    # Code that names `sys.modules` counts whole, for each of its steps.
    daily.edit("sys.modules.pop('opaque', None)", "")
    daily.run(params={"unit": "m"})
    del sys.modules["opaque"]
    assert all(line.endswith("km") for line in daily.run(params={"unit": "km"}).lines)


def test_compiled_code_that_is_called_on_import(daily, compiled):
    daily.code += "UNIT = opaque.without_a_frame()\n"
    daily.edit("word.lower()", "word + UNIT")
    daily.run(params={"unit": "m"})
    assert all("km" in line for line in daily.run(params={"unit": "km"}).lines)


def test_compiled_code_that_reads_on_import_what_the_reducer_reads_too(daily, compiled):
    daily.edit("sys.modules.pop('opaque', None)", "")
    daily.code += "UNIT = opaque.without_a_frame()\n"
    daily.edit("word.lower()", "word + UNIT")
    daily.edit("list(lengths)", "len(task.params['unit'])")
    daily.run(params={"unit": "m"})
    del sys.modules["opaque"]
    remembered_params._reads.clear()
    assert all("km" in line for line in daily.run(params={"unit": "km"}).lines)


def test_a_param_that_only_the_reducers_constant_holds_runs_no_mapper(daily):
    daily.code += "UNIT = task.params['unit']\n"
    daily.edit("list(lengths)", "UNIT")
    daily.run(params={"unit": "m"})
    assert daily.check(params={"unit": "km"}) == {"reducer"}


@pytest.mark.parametrize(
    ("reader", "first_cache", "second_unit"),
    [
        ("remembered", None, "m"),
        ("remembered", {"path": "other"}, "km"),
        ("remembered_without_a_frame", {"path": "other"}, "m"),
    ],
)
def test_a_library_that_remembers_a_param_from_an_earlier_job(
    daily, compiled, reader, first_cache, second_unit
):
    daily.edit("sys.modules.pop('opaque', None)", "")
    daily.edit("word.lower()", f"word + opaque.{reader}()")
    daily.run(params={"unit": "m"}, cache=first_cache)
    daily.run(params={"unit": second_unit})
    daily.run(params={"unit": second_unit})
    assert daily.calls == set()
    # As in a new process.
    del sys.modules["opaque"]
    remembered_params._reads.clear()
    assert all("km" in line for line in daily.run(params={"unit": "km"}).lines)


def test_a_dry_run_foresees_what_compiled_code_reads(daily, compiled):
    def foreseen(**params):
        return daily.dry_run(params=params)

    daily.edit("word.lower()", "word + opaque.unit()")
    daily.run(params={"unit": "m", "scheduledTime": "1"})
    assert "would be reused whole" in foreseen(unit="m", scheduledTime="1")
    assert "would run 0 of 3 map tasks" in foreseen(unit="m", scheduledTime="2")
    because = "3 of 3 map tasks and then reduce, because a param that a library may read changed"
    assert because in foreseen(unit="km", scheduledTime="1")


@pytest.mark.parametrize(("word", "calls"), [("word + opaque.unit()", EVERY_DAY), ("word", set())])
def test_a_retry_keeps_a_step_unless_compiled_code_read_a_param(daily, compiled, word, calls):
    daily.edit("word.lower()", word)
    daily.code += "def last(word, _):\n    yield word, open(CALLS + '-mended').read()\n"
    daily.spec = {"steps": [MAP | {"cache": False}, {"mapper": {"function": "last"}}]}
    daily.spec |= {"output": {"path": "out"}, "faults": {"maxAttempts": 1}}
    daily.jobs.run(**daily.arguments(params={"unit": "m"})).failed("mended")
    daily.jobs.write({"calls-mended": ""})
    daily.log.write_text("")
    job = MapReduceJob.from_manifest(daily.jobs.manifest(**daily.arguments(params={"unit": "km"})))
    request = LocalRequest(job, daily.folder, workers=1, sequential=True, retry=True)
    assert run_request(request, RunListener()).status.phase == "Succeeded"
    assert set(daily.log.read_text().split()) == calls


def test_compiled_code_that_reads_every_param_in_the_reducer(daily, compiled):
    daily.edit("list(lengths)", "opaque.every()")
    daily.run(params={"a": "1"})
    assert daily.check(params={"a": "1", "b": "2"}) == {"reducer"}


@pytest.mark.parametrize("fact", ["id", "path", "before"])
def test_compiled_code_that_reads_of_its_task(daily, compiled, fact):
    daily.check_after_a_new_day(f"opaque.{fact}()")


@pytest.mark.parametrize("reader", ["slow", "path"])
def test_kept_slices_hold_only_for_the_params_that_compiled_code_read(daily, compiled, reader):
    daily.edit("word.lower()", f"opaque.{reader}() + str(opaque.time.sleep(0.002))")
    daily.edit('task.count("words")', "open(CALLS + '-mended')")
    daily.spec = {"cache": None, "output": {"path": "out$(unit)"}}
    daily.jobs.run(**daily.arguments(params={"unit": ""})).failed("mended")
    daily.jobs.write({"calls-mended": ""})
    daily.log.write_text("")
    status = daily.jobs.run(**daily.arguments(params={"unit": "/"})).status
    assert status.phase == "Succeeded"
    assert (day(2) in daily.log.read_text()) == (reader == "slow")


@pytest.mark.parametrize("name", ["tools.tar.gz", "tools.zip"])
def test_a_command_with_an_archive_maps_only_the_new_day(daily, name):
    def pack(printed):
        script = f"#!/bin/sh\necho $map_input_file >> {daily.log}\ncat\necho {printed}\n"
        files = {"run": script.encode(), "library.py": b"dict(os.environ), {'day': 1}"}
        if name.endswith(".zip"):
            with zipfile.ZipFile(daily.folder / name, "w", zipfile.ZIP_DEFLATED) as packed:
                for member, data in files.items():
                    packed.writestr(member, data)
            return
        with tarfile.open(daily.folder / name, "w:gz") as packed:
            for member, data in files.items():
                about = tarfile.TarInfo(member)
                about.size, about.mode = len(data), 0o755
                packed.addfile(about, io.BytesIO(data))

    def run(number):
        return daily.run(name=f"job-{number}", params={"scheduledTime": str(number)}).lines

    streaming = {"archives": [{"file": name, "folder": "tools"}]}
    daily.code = None
    daily.spec = {
        "steps": [{"mapper": {"command": "tools/run"}, "streaming": streaming}],
        "files": {name: name},
    }
    pack("$(printenv scheduled''Time mapreduce''_job_name)")
    run(1)
    daily.add(1)
    assert not {"1", "job-1"} & set(" ".join(run(2)).split())
    assert len(daily.calls) == 1
    pack("$scheduledTime $mapreduce_job_name")
    run(3)
    assert "4 job-4" in "".join(run(4))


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
    assert bool(read_by_commands([text.encode()], ["day"]).params) == is_read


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
