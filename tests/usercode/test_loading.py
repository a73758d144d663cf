import os
import sys

import pytest

from mapreduce.errors import JobError
from mapreduce.usercode.source_files import read_source_files
from tests.tasks.stage import write_files

USES_HELPER = "import helper\ndef mapper(_, line):\n    yield line, helper.VALUE\n"


def test_a_slot_imports_the_code_once_and_drops_what_the_import_counted(stage):
    job = stage(
        """
        from mapreduce import task
        task.count("imports")
        seen = []
        def mapper(_, line):
            seen.append(line)
            yield line, len(seen)
        """,
        "a\nb\nc\n",
        inputs=[{"path": "in", "splitSize": 2}],
    )
    assert job.run() == ["a\t1", "b\t2", "c\t3"]
    assert len(job.successes) == 3
    assert job.counter("imports") == 0


def test_one_process_runs_different_jobs_with_the_same_module_names(stage):
    before = os.getcwd()
    jobs = [
        stage(
            given={"in/a": "a", "main.py": USES_HELPER, "helper.py": f"VALUE = {value}"},
            code={"file": "main.py"},
        )
        for value in (1, 2)
    ]
    assert [job.run() for job in jobs] == [["a\t1"], ["a\t2"]]
    assert os.getcwd() == before
    assert not any(path.startswith(str(jobs[0].folder)) for path in sys.path)


def test_a_config_map_as_the_kubelet_lays_it_out(stage, tmp_path):
    folder = tmp_path / "job-0" / "config-map"
    write_files(folder / "..2025_01", {"job.py": USES_HELPER, "helper.py": "VALUE = 7"})
    (folder / "..data").symlink_to("..2025_01")
    for key in ("job.py", "helper.py"):
        (folder / key).symlink_to(f"..data/{key}")
    job = stage(code={"configMap": {"name": "code"}})
    assert set(job.job_plan.code.contents) == {"job.py", "helper.py"}
    assert job.run() == ["a\t7"]


def test_a_module_sees_each_jobs_params(stage, tmp_path, monkeypatch):
    source = "from mapreduce import task\nN = task.params['n']\nmapper = lambda _, v: [(v, N)]"
    write_files(tmp_path / "image", {"shipped/__init__.py": "", "shipped/job.py": source})
    monkeypatch.syspath_prepend(tmp_path / "image")
    for n in "12":
        assert stage(code={"module": "shipped.job"}, params={"n": n}).run() == [f"a\t{n}"]


@pytest.mark.parametrize("name", ["word-count.py", "my.job.py", "json.py", "job"])
def test_the_main_file_may_have_any_name(stage, name):
    source = "\ufeffimport json\r\ndef mapper(_, line):\r\n    yield 'é', json.dumps(line)"
    assert stage(given={"in/a": "a", name: source}, code={"file": name}).run() == ['é\t"a"']


def test_sources_are_the_file_and_what_it_imports(tmp_path):
    wanted = {
        "main.py": "import os, first\ndef f():\n    from pkg import inner\n    import ns.leaf",
        "first.py": "from second import x",
        "second.py": "import first, main\nnot python",
        "pkg/__init__.py": "",
        "pkg/inner.py": "from . import other",
        "pkg/other.py": "",
        "ns/leaf.py": "",
    }
    write_files(tmp_path, wanted | {"unused.py": "", "os/data.py": "", "pkg/big.csv": ""})
    contents = read_source_files(tmp_path / "main.py")
    assert contents == {name: text.encode() for name, text in wanted.items()}
    assert next(iter(contents)) == "main.py"


def test_files_are_in_the_working_folder_before_the_import(stage):
    job = stage(
        """
        import glob, subprocess
        TABLE = open("table").read()
        def mapper(_, line):
            yield TABLE, subprocess.check_output("./bin/hello", text=True).strip()
            for name in sorted(glob.glob("*/**/*.txt", recursive=True)):
                yield name, open(name).read()
        """,
        {
            "in/a": "a",
            "side/one.txt": "1",
            "side/deep/two.txt": "2",
            "hello.sh": "#!/bin/sh\necho hello",
        },
        files={
            "table": "side/one.txt",
            "all": "./side/",
            "some": "side/d*/*.txt",
            "bin/hello": "hello.sh",
        },
    )
    assert job.run() == [
        "1\thello",
        "all/deep/two.txt\t2",
        "all/one.txt\t1",
        "some/deep/two.txt\t2",
    ]


def step(**roles):
    return {"steps": [roles]}


@pytest.mark.parametrize(
    ("source", "fields", "message"),
    [
        ("x = 1\ndef mapper(k, v)\n  pass", {}, r'(?s)File "job.py", line 2.*def mapper\(k, v\)'),
        ("import absent_library", {}, "No module named 'absent_library'"),
        ("import sys\nsys.exit(0)", {}, r"sys.exit\(0\)"),
        ("def maper(k, v): pass", {}, r"neither mapper nor reducer.*it has maper"),
        (
            "def words(k, v): pass",
            step(mapper={"function": "word"}),
            r"steps\[0\].mapper.function: .* not define word \(it has words\)",
        ),
        ("x = 1", {"inputs": [{"path": "in", "reader": "read"}]}, r"inputs\[0\].reader"),
        ("mapper = 3", {}, "mapper is of type int"),
        ("def mapper(line): pass", {}, r"must take \(key, value\)"),
        ("def f(k, v): pass", step(mapper={"function": "f", "batchSize": 9}), r"take \(batch\)"),
        ("async def reducer(k, v): pass\ncombiner = reducer", {}, "may not be async"),
        ("class mapper: pass", {}, r"__call__\(self, key, value\)"),
        ("class mapper:\n def __init__(self, x): pass", {}, "no arguments"),
        ("def mapper(k, v): pass\ncombiner = mapper", {}, "combiner but no reducer"),
        (None, {"code": {"file": "gone.py"}}, r"code.file: cannot read .*gone.py"),
        (None, {"code": {"module": "not_in_the_image"}}, "No module named 'not_in_the_image'"),
        (None, {"code": {"configMap": {"name": "code"}}}, "needs the key job.py"),
    ],
)
def test_planning_refuses(stage, source, fields, message):
    with pytest.raises(JobError, match=message) as refusal:
        stage(source, **fields)
    assert "worker_image" not in str(refusal.value)
    assert "importlib" not in str(refusal.value)


def test_a_helper_that_a_loaded_module_would_hide_is_refused(stage):
    with pytest.raises(JobError, match=r"types\.py has the name of a module"):
        stage(given={"in/a": "", "j.py": "import types", "types.py": ""}, code={"file": "j.py"})
