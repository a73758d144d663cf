"""The phase and `_SUCCESS` agree, at whichever point a commit fails."""

import pytest

from mapreduce.errors import JobError
from mapreduce.output import ownership
from mapreduce.storage.commit.by_rename import RenameCommitter


def refuse(*_, **__):
    raise JobError("the store refused")


@pytest.fixture
def run(jobs):
    jobs.write({"in": "new\n", "out/part-00000": "old\n"})
    code = "def mapper(_, line): yield None, line"
    return lambda: jobs.run(code, output={"ifExists": "replace"})


def test_a_failure_before_success_is_written_fails_the_job(run, monkeypatch):
    monkeypatch.setattr(RenameCommitter, "_publish", refuse)
    result = run()
    assert (result.status.phase, result.status.message) == ("Failed", "the store refused")
    assert result.lines == ["old"] and not (result.output / "_SUCCESS").exists()


def test_a_failure_after_it_does_not(run, monkeypatch):
    monkeypatch.setattr(ownership, "give_up", refuse)
    result = run()
    assert (result.status.phase, result.lines) == ("Succeeded", ["new"])
    assert (result.output / "_SUCCESS").exists()
