"""`init`, the commands that it suggests, and `retry`, on one machine."""

import subprocess
import sys

import pytest
import yaml

from tests.cli import starter
from tests.cli.shell import Shell


def test_the_commands_that_init_suggests_work(cli):
    advice = cli("init", "My First_Job").out
    assert "cd 'My First_Job'" in advice
    project = Shell(cli.folder / "My First_Job")
    for_here = advice.partition("On a cluster")[0].splitlines()
    run, cat = (project(*line.split()[1:]) for line in for_here if "  mapreduce " in line)

    assert run.out == "" and "Succeeded" in run.err and "blank lines   1" in run.err
    assert "\x1b" not in run.err
    starter.assert_counts(cat)
    header, row = project("list").lines
    assert header.split()[:4] == ["NAME", "PHASE", "MAPS", "REDUCES"]
    assert row.split()[:4] == ["my-first-job", "Succeeded", "1/1", "1/1"]
    tested = subprocess.run(
        [sys.executable, "-m", "unittest"], cwd=project.folder, capture_output=True, text=True
    )
    assert "Ran 1 test" in tested.stderr and tested.returncode == 0


def test_init_overwrites_nothing(cli):
    (cli.folder / "job.yaml").write_text("mine")

    assert "job.yaml exists, so nothing was written" in cli("init", ".", code=1).err
    assert [path.name for path in cli.folder.iterdir()] == ["job.yaml"]


@pytest.mark.soak
def test_a_broken_mapper_is_found_corrected_and_retried(project):
    project.edit("job.py", starter.SOUND_LINE, starter.BROKEN_LINE)

    failed = project("run", "job.yaml", "-o", "json", code=1)
    assert failed.json["status"]["phase"] == "Failed"
    starter.assert_names_the_line_and_the_record(failed.err)
    one_attempt = project("logs", "demo", "map-0.2").out
    starter.assert_names_the_line_and_the_record(one_attempt)
    assert "[s0-map-00000.2] reading 108" in one_attempt and "00000.1" not in one_attempt
    assert "writes in the log:' (4 times)" in project("status", "job.yaml").out
    assert "its phase is Failed" in project("cat", "demo", code=1).err

    project.edit("job.py", starter.BROKEN_LINE, starter.SOUND_LINE)
    retried = yaml.safe_load(project("retry", "job.yaml", "-o", "yaml").out)
    assert retried["metadata"]["uid"] == failed.json["metadata"]["uid"]
    starter.assert_counts(project("cat", "mrj/demo"))
    assert "only a failed job can be retried" in project("retry", "demo", code=1).err

    assert "no job named other" in project("delete", "demo", "other", code=1).err
    assert project("delete", "demo").out == "mapreducejob/demo deleted\n"
    assert project("list", "-o=json").json["items"] == []
    starter.assert_counts(project("cat", "pvc://data/output/demo"))


def test_retry_keeps_finished_steps_and_the_params_given_as_flags(cli, jobs, write_job):
    code = """
        def first(_, line):
            print("the first step ran")
            yield line, 1

        def second(line, count):
            yield line, count // 0
    """
    jobs.write({"monday/a.txt": "tide\n"})
    steps = [{"mapper": {"function": name}} for name in ("first", "second")]
    write_job(code, inputs=[{"path": "$(day)"}], steps=steps)
    assert "first step ran" in cli("run", "job.yaml", "--workers=1", "-p", "day=monday", code=1).err

    cli.edit("job.yaml", "// 0", "* 7")
    said = cli("retry", "job.yaml").err

    assert "day=monday" in said and "first step ran" not in said
    assert (cli.folder / "out/part-00000").read_text() == "tide\t7\n"
