"""Each case edits a job, and states the reason that a step's work is then given up, if it is."""

import copy
import importlib
import os
import sys

import pytest
from msgspec.structs import replace

from mapreduce.errors import JobError
from mapreduce.usercode.fingerprint import difference
from tests.tasks.stage import Stage, write_files

STEPS = [
    {"mapper": {"function": "first"}, "reducer": {"function": "total"}},
    {"mapper": {"function": "second"}},
]
CODE = """
import os
from mapreduce import task
from early import scale
from late import shift
FACTOR = 100
UNUSED = 1
def clean(line):
    return line.strip()
def first(_, line):
    yield clean(line), scale(FACTOR)
def total(key, values):
    yield key, sum(values)
def second(key, value):
    yield key, shift(value)
if __name__ == "__main__":
    second(1, 2)
"""
FILES = {
    "in/a": "a\n",
    "job.py": CODE,
    "early.py": "import deep\ndef scale(n): return n",
    "deep.py": "DEPTH = 1",
    "late.py": "def shift(n): return n",
}


class Edited:
    def __init__(self, folder):
        self.folder = folder
        write_files(folder, FILES)

    def plan(self, **fields):
        fields = {"code": {"file": "job.py"}, "steps": STEPS} | fields
        importlib.invalidate_caches()
        return Stage(self.folder, given={}, **copy.deepcopy(fields)).job_plan.fingerprints

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))


@pytest.fixture
def job(tmp_path):
    before = set(sys.modules)
    yield Edited(tmp_path)
    for name in sys.modules.keys() - before:
        if str(tmp_path) in (getattr(sys.modules[name], "__file__", None) or ""):
            del sys.modules[name]


def reason(before, after, step=0):
    found = difference(before[step], after[step], output=False)
    return found and found.removesuffix(" changed")


@pytest.mark.parametrize("code", [{"file": "job.py"}, {"module": "job"}])
@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("job.py", "def clean", "# A comment.\n\ndef clean", None),
        ("job.py", "shift(value)", "shift(value) + 1", None),
        ("job.py", "import os", "import os, math", None),
        ("job.py", "UNUSED = 1", "UNUSED = 2", None),
        ("late.py", "return n", "return n + 1", None),
        ("job.py", "strip", "lower", "the function `clean`"),
        ("job.py", "sum(", "max(", "the function `total`"),
        ("job.py", "= 100", "= 10", "the value of `FACTOR`"),
        ("job.py", "UNUSED = 1", "os.environ.get('A')", "the code that runs on import"),
        ("early.py", "return n", "return -n", "the module `early`"),
        ("deep.py", "1", "22", "the module `deep`"),
        ("late.py", "def shift", "print()\ndef shift", "the module `late`"),
    ],
)
def test_a_step_depends_on_the_code_that_it_can_reach(
    job, monkeypatch, code, file, old, new, expected
):
    if "module" in code:
        monkeypatch.syspath_prepend(job.folder)
    before = job.plan(code=code)
    job.edit(file, old, new)
    assert reason(before, job.plan(code=code)) == expected


@pytest.mark.parametrize(
    "addition",
    [
        "def clean(line): return globals()['other'](line)",
        "def clean(line): return eval('other')(line)",
        "import sys\ndef clean(line): return sys.modules[__name__].other(line)",
        "TABLE = []\nTABLE.append(other)",
        "TABLE = {}\nTABLE['a'] = other",
        "TABLE = []\n@TABLE.append\ndef listed(line): return other(line)",
        "def clean(line, convert=other): return convert(line)",
        "clean = lambda line: other(line)",
        "class Base: pass\nclass Kind(Base): f = other\nclean = lambda _: Base.__subclasses__()",
        "def clean(line):\n    import job\n    return job.other(line)",
    ],
)
def test_code_that_is_reached_in_a_roundabout_way_counts(job, addition):
    job.edit("job.py", "def first", f"def other(line): return 1\n{addition}\ndef first")
    before = job.plan()
    assert reason(before, job.plan()) is None
    job.edit("job.py", "return 1", "return 2")
    assert reason(before, job.plan()) == "the function `other`"


@pytest.mark.parametrize(
    "body",
    ["__import__(line)", "import sys; sys.path.append('/somewhere'); import out_of_sight"],
)
def test_code_that_cannot_be_found_by_reading_is_taken_to_have_changed(job, body):
    job.edit("job.py", "return line.strip()", body)
    before, after = job.plan(), job.plan()
    assert reason(before, after).endswith("so it may have")
    assert reason(before, after, step=1) is None


def test_a_lazy_relative_import_in_a_package_on_the_path_counts(job, monkeypatch):
    package = {"__init__": "", "a": "def f():\n from .b import N", "b": "N = 1", "c": "N = 1"}
    write_files(job.folder / "path/team", {f"{name}.py": text for name, text in package.items()})
    monkeypatch.syspath_prepend(job.folder / "path")
    job.edit("job.py", "return line.strip()", "from team.a import f")
    before = job.plan()
    job.edit("path/team/c.py", "1", "2")
    assert reason(before, job.plan()) is None
    job.edit("path/team/b.py", "1", "2")
    assert reason(before, job.plan()) == "the module `team.b`"


def install(folder, name, requires=""):
    info = f"{name}-1.dist-info"
    metadata = f"Name: {name}\nVersion: 1\n" + (requires and f"Requires-Dist: {requires}>=1\n")
    record = f"{name}.py,sha256=abc,0\n"
    write_files(folder, {f"{name}.py": "", f"{info}/METADATA": metadata, f"{info}/RECORD": record})


@pytest.mark.parametrize(
    ("file", "old", "expected"),
    [
        ("used-1.dist-info/METADATA", "Version: 1", "the library used"),
        ("used-1.dist-info/RECORD", "abc", "the library used"),
        ("needed-1.dist-info/METADATA", "Version: 1", "the library needed"),
        ("other-1.dist-info/METADATA", "Version: 1", None),
    ],
)
def test_libraries_within_reach_count(job, monkeypatch, file, old, expected):
    for name, requires in {"used": "needed", "needed": "", "other": ""}.items():
        install(job.folder / "site", name, requires)
    monkeypatch.syspath_prepend(job.folder / "site")
    job.edit("job.py", "return line.strip()", "import used")
    job.edit("job.py", "yield key, shift(value)", "import other")
    before = job.plan()
    job.edit(f"site/{file}", old, old + "2")
    assert reason(before, job.plan()) == expected


def with_first(**fields):
    return {"steps": [STEPS[0] | fields, STEPS[1]]}


def template(**container):
    return {"workers": {"template": {"spec": {"containers": [{"name": "worker", **container}]}}}}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({}, {"workers": {"count": 9, "slots": 2}, "faults": {"maxAttempts": 1}}, None),
        ({}, template(resources={}), None),
        (
            with_first(repeat={"max": 2, "while": "w"}),
            with_first(repeat={"max": 3, "while": "w", "atMax": "stop"}),
            None,
        ),
        ({}, with_first(repeat={"max": 2}), "the step's `repeat`"),
        ({}, {"partitions": 3}, "the step's `partitions`"),
        ({}, {"inputs": [{"path": "in", "skipRows": 1}]}, "`inputs[0]`"),
        ({}, {"workers": {"image": "other"}}, "`workers.image`"),
        ({}, {"workers": {"env": [{"name": "A", "value": "1"}]}}, "`workers.env`"),
        ({}, template(env=[{"name": "A"}]), "`env` in `workers.template`"),
        ({"params": {"n": "1"}}, {"params": {"n": "2"}}, "the param `n`"),
    ],
)
def test_fields(job, before, after, expected):
    assert reason(job.plan(**before), job.plan(**after)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("task.params['other']", None),
        ("task.params.get('day')", "the param `day`"),
        ("dict(task.params)", "the param `day`"),
    ],
)
def test_a_param_of_a_path_counts_only_if_the_code_may_read_it(job, body, expected):
    job.edit("job.py", "line.strip()", body)
    before, after = (job.plan(params={"day": day}, output={"path": "$(day)"}) for day in "12")
    assert reason(before, after) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"in/b": ""}, "the input in"),
        ({"in/a": "b"}, "the input in"),
        ({"t": "yy"}, "the file `t`"),
    ],
)
def test_input_and_files(job, change, expected):
    write_files(job.folder, {"t": "x"})
    before = job.plan(files={"t": "t"})
    write_files(job.folder, change)
    assert reason(before, job.plan(files={"t": "t"})) == expected


def test_a_command_depends_on_its_files_and_programs(job, monkeypatch):
    write_files(job.folder, {"pick.sh": "cat", "bin/tidy": "#!/bin/sh\ncat"})
    (job.folder / "bin/tidy").chmod(0o755)
    monkeypatch.setenv("PATH", str(job.folder / "bin"), prepend=os.pathsep)
    fields = {"steps": [{"mapper": {"command": "sh pick|tidy"}}], "files": {"pick": "pick.sh"}}
    before = job.plan(**fields)
    assert reason(before, job.plan(**fields)) is None
    job.edit("pick.sh", "cat", "sort")
    assert reason(before, job.plan(**fields)) == "the file `pick`"
    job.edit("bin/tidy", "cat", "sort")
    assert reason(before, job.plan(**fields)) == "the program `tidy`"


def test_the_map_side_stands_apart_from_the_reducer_and_the_output(job):
    fields = {"steps": STEPS[:1], "output": {"path": "out", "folder": {"function": "second"}}}
    (before,) = job.plan(**fields)
    job.edit("job.py", "sum(", "max(")
    (mended,) = job.plan(**fields)
    assert mended == replace(before, reduce=mended.reduce) != before
    job.edit("job.py", "shift(value)", "value")
    (after,) = job.plan(**fields)
    assert after == replace(mended, output=after.output) != mended


@pytest.mark.parametrize(
    ("mapper", "file", "part"),
    [
        ({"function": "lazy"}, "site/shared.py", "the module `shared`"),
        ({"function": "lazy"}, "site/drifting-1.dist-info/METADATA", "the library drifting"),
        ({"command": "tidy"}, "site/tidy", "the program `.*tidy`"),
    ],
)
def test_a_task_refuses_code_that_changed_after_planning(job, monkeypatch, mapper, file, part):
    site = job.folder / "site"
    install(site, "drifting")
    version = f"Version: 1.{len(file)}"  # A process remembers those that it has checked.
    job.edit("site/drifting-1.dist-info/METADATA", "Version: 1", version)
    write_files(site, {"shared.py": "N = 1", "tidy": "#!/bin/sh\nhead -1"})
    (site / "tidy").chmod(0o755)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PATH", str(site), prepend=os.pathsep)
    code = "def lazy(_, line):\n    import shared, drifting\n    yield line, shared.N"
    stage = Stage(job.folder, code, steps=[{"mapper": mapper}])
    job.edit(file, "1", "22")
    with pytest.raises(JobError, match=f"{part} changed after the job was planned"):
        stage.map()


def test_a_comment_that_is_added_after_planning_is_no_change(job, monkeypatch):
    monkeypatch.syspath_prepend(job.folder)
    stage = Stage(job.folder, "import deep\ndef mapper(_, line): yield line, deep.DEPTH", {})
    job.edit("deep.py", "1", "1  # Noted.")
    assert stage.run() == ["a\t1"]


def test_an_expression_may_be_as_deep_as_python_allows(job):
    job.edit("job.py", "FACTOR = 100", "FACTOR = 100" + " + 1" * 900)
    before = job.plan()
    job.edit("job.py", "100", "10")
    assert reason(before, job.plan()) == "the value of `FACTOR`"
