"""`validate` and `render`, which need no cluster."""

import pytest
import yaml

from mapreduce_operator.api.manifest import read_manifest
from mapreduce_operator.api.resource import ManifestError
from mapreduce_operator.client.render import render

MODULES = {
    "main.py": "from words import split\ndef mapper(_, line): yield from split(line)\n",
    "words/__init__.py": "from words.rules import split\n",
    "words/rules.py": "# coding: latin-1\ndef split(line): return [(line, 'é')]\n".encode(
        "latin-1"
    ),
    "secrets_of_mine.py": "KEY = 'not imported'\n",
}


def test_rendered_code_runs_without_its_files(cli, jobs, write_job):
    jobs.write(MODULES | {"away/in/a.txt": "tide\n"})
    write_job({"file": "main.py"}, params={"day": "01"})

    rendered = cli("-n", "team", "render", "job.yaml", "-p", "day=09").out
    config_map, job = yaml.safe_load_all(rendered)
    jobs.write({"away/job.yaml": rendered})
    cli("run", "away/job.yaml", "--sequential")

    assert (cli.folder / "away/out/part-00000").read_text() == "tide\té\n"
    assert job["spec"]["code"] == {"configMap": {"name": config_map["metadata"]["name"]}}
    assert job["spec"]["params"] == {"day": "09"}
    assert job["metadata"]["namespace"] == config_map["metadata"]["namespace"] == "team"
    assert "not imported" not in rendered


def test_one_small_file_goes_inline(project):
    rendered = render(read_manifest(project.folder / "job.yaml", {}))

    assert rendered.resources == [rendered.job]
    assert rendered.job["spec"]["code"] == {"inline": (project.folder / "job.py").read_text()}


def test_the_config_map_is_named_by_its_content(jobs, write_job):
    def name(files):
        jobs.write(files)
        return render(read_manifest(write_job({"file": "main.py"}), {})).code["metadata"]["name"]

    assert name(MODULES) == name({}) != name({"words/rules.py": "split = list"})


def test_code_that_no_config_map_holds_is_refused(jobs, write_job):
    jobs.write({"job.py": "#" * 1_100_000})

    with pytest.raises(ManifestError, match=r"1,100,000 bytes.*code\.module"):
        render(read_manifest(write_job({"file": "job.py"}), {}))


def test_a_schedule_is_rendered_without_its_time(jobs):
    spec = jobs.manifest({"file": "job.py"}, inputs=[{"path": "in/$(day)"}])["spec"]
    schedule = jobs.manifest() | {
        "kind": "ScheduledMapReduceJob",
        "spec": {
            "schedule": "@daily",
            "timeParams": [{"name": "day", "format": "%F"}],
            "jobTemplate": {"spec": spec},
        },
    }
    jobs.write({"job.py": "mapper = print\n", "job.yaml": yaml.safe_dump(schedule)})

    rendered = render(read_manifest(jobs.folder / "job.yaml", {})).job

    assert rendered["kind"] == "ScheduledMapReduceJob"
    assert rendered["spec"]["jobTemplate"]["spec"] == spec | {
        "code": {"inline": "mapper = print\n"}
    }


@pytest.mark.parametrize(
    ("code", "steps", "message"),
    [
        ("def mapper(_, line)\n  pass", {}, "line 1"),
        ("def words(_, line): pass", {"steps": [{"mapper": {"function": "word"}}]}, "word"),
        ("import nowhere\ndef mapper(_, line): pass", {}, "No module named 'nowhere'"),
    ],
)
def test_validate_imports_the_code(cli, write_job, code, steps, message):
    write_job(code, **steps)

    assert message in cli("validate", "job.yaml", code=2).err


def test_validate_installs_nothing_and_says_what_it_left_unchecked(cli, write_job):
    write_job({"inline": "print('noise')\nimport nowhere", "requirements": ["nowhere"]})

    (line,) = cli("validate", "job.yaml").lines

    assert line.startswith("job.yaml is valid, but its code is unchecked: it needs packages")


def test_validate_refuses_a_misspelt_function(cli, write_job):
    write_job("def mapper(_, line): pass\ndef reduser(key, values): pass")

    assert "no reducer, and nothing uses reduser" in cli("validate", "job.yaml", code=2).err


def test_validate_imports_a_package_in_files(cli, jobs, write_job):
    write_job("from rates import RATE\ndef mapper(_, line): pass", files={"rates": "lib"})
    jobs.write({"lib/__init__.py": "from ._table import RATE", "lib/_table.py": "RATE = 3"})

    assert cli("validate", "job.yaml").lines == ["job.yaml is valid"]
