"""The cache from the command line and from Python."""

import subprocess
import sys

import pytest
import yaml

import mapreduce_operator as mr
from tests.cli.shell import Shell

STEPS = [
    {"name": "count", "mapper": {"function": "mapper"}, "reducer": {"function": "reducer"}},
    {"name": "sizes", "mapper": {"function": "by_length"}},
]
PIPELINE = """
import sys
import mapreduce_operator as mr

calls = sys.argv[2]

def longer_than(least):
    def is_long(word):
        print("called", file=open(calls, "a"))
        return len(word) > least
    return is_long

with mr.here(cache="cache", sequential=True, progress=False):
    words = mr.read("in").flat_map(str.split).filter(longer_than(int(sys.argv[1])))
    print(words.group_by().count().sort_by(lambda pair: -pair[1]).collect())
"""


def write_manifest(daily):
    output = {"path": "out", "ifExists": "replace"}
    manifest = daily.jobs.manifest(**daily.arguments(steps=STEPS, output=output, cache=None))
    daily.jobs.write({"job.yaml": yaml.safe_dump(manifest)})


def test_a_dry_run_foresees_what_the_run_then_reports(daily):
    cli = Shell(daily.folder)
    write_manifest(daily)
    assert mr.run(daily.folder / "job.yaml", cache=daily.folder / "kept", sequential=True)
    dry_run = ("run", "job.yaml", "--cache", "kept", "--dry-run")
    assert [line[:28] for line in cli(*dry_run).lines] == [
        "count: would be reused whole",
        "sizes: would be reused whole",
    ]
    daily.add(1)
    daily.edit("list(lengths)", "sorted(lengths)")
    write_manifest(daily)
    because = "because the input `in` changed, and the function `reducer` changed"
    before = sorted(daily.folder.glob("kept/*/*"))
    assert cli(*dry_run).lines == [
        f"count: would run 1 of 4 map tasks and then reduce, {because}",
        "sizes: would run where its input turns out to have changed",
    ]
    assert sorted(daily.folder.glob("kept/*/*")) == before
    said = cli("run", "job.yaml", "--cache", "kept", "--workers", "1").err
    assert "count   reused 3 of 4 map tasks, saving " in said
    assert f"; not the rest, {because}" in said


def test_the_command_shows_a_cache_and_clears_only_its_entries(daily):
    cli = Shell(daily.folder)
    daily.run()
    daily.jobs.write({"cache/_mapreduce-cache/mine": "mine"})
    total, _, step = cli("cache", "cache").lines
    assert total.startswith("cache: holds 11 files")
    assert step.split()[:2] == ["test", "step-1"]
    assert "removed 0 files" in cli("cache", "cache", "--clear", "--unused-for", "1d").out
    assert "removed 11 files" in cli("cache", "cache", "--clear").out
    assert [file.name for file in daily.entries.iterdir()] == ["mine"]


@pytest.mark.soak
def test_a_pipeline_in_a_new_process_is_reused_unless_a_closures_value_differs(daily):
    daily.jobs.write({"script.py": PIPELINE})

    def run(least):
        daily.log.write_text("")
        command = [sys.executable, "script.py", least, daily.log]
        return subprocess.check_output(command, cwd=daily.folder), bool(daily.log.read_text())

    words, _ = run("3")
    assert run("3") == (words, False)
    fewer, called = run("4")
    assert called and b"pine" in words and b"pine" not in fewer


def test_an_operation_can_do_without_the_cache(daily):
    steps = mr.read("in").map(len, cache=False).manifest("out", cache="s3://b/c")["spec"]["steps"]
    assert steps[0]["cache"] is False
