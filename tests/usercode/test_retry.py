"""A retry gives what a new job would, and runs again only what has changed."""

import shutil

import pytest

from mapreduce.storage.commit.stored_files import SealedStage, decode, encode
from mapreduce_operator.api.resource import ManifestError, MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request
from mapreduce_operator.local.run_folder import RunFolder
from mapreduce_operator.master.checkpoint import Checkpoint
from tests.support.jobs import Result

CODE = """
from mapreduce import task

def note(step):
    task.count(step)
    if task.attempt == 0 and task.id.endswith("00000"):
        with open(task.params["runs"], "a") as runs:
            runs.write(f"{step}{task.round} ")

def first(_, line):
    note("a")
    yield None, int(line) * 100

def second(_, n):
    note("b")
    yield None, n + task.previous["a"] + 1 // (n - 200)

def third(_, n):
    note("c")
    yield None, n // 0
"""
MENDED = CODE.replace("// 0", "// 1")


class Failed:
    def __init__(self, jobs):
        self.jobs, self.runs = jobs, jobs.folder / "runs"
        jobs.write({"in": "1\n2\n3\n4\n5\n"})

    def spec(self, rounds):
        steps = [{"mapper": {"function": name}} for name in ("first", "second", "third")]
        steps[1]["repeat"] = {"max": rounds}
        faults = {"maxAttempts": 1, "maxSkippedRecords": 1}
        return {"steps": steps, "faults": faults, "params": {"runs": str(self.runs)}}

    def fail(self):
        self.jobs.run(CODE, **self.spec(2)).failed()

    def request(self, code, spec):
        job = MapReduceJob.from_manifest(self.jobs.manifest(code, **spec))
        return LocalRequest(job, self.jobs.folder, workers=1, sequential=True, retry=True)

    def retry(self, code=MENDED, rounds=2):
        """The rounds that ran, and the reason that the status gives."""
        self.runs.write_text("")
        status = run_request(self.request(code, self.spec(rounds)), RunListener()).status
        retried = Result(status, self.jobs.folder / "out", "").succeeded()
        ran = " ".join(dict.fromkeys(self.runs.read_text().split()))
        new = self.jobs.run(code, **self.spec(rounds), output={"path": "new"}).succeeded()
        assert retried.parts == new.parts
        assert status.counters == new.status.counters
        assert status.statistics == new.status.statistics
        assert [(s.round, s.statistics) for s in status.steps] == [
            (s.round, s.statistics) for s in new.status.steps
        ]
        assert skipped(retried) == skipped(new)
        said = " ".join(condition.message for condition in status.conditions)
        return ran, said


def skipped(result):
    return [file.read_text() for file in sorted(result.output.glob("_skipped/*"))]


@pytest.fixture
def failed(jobs):
    job = Failed(jobs)
    job.fail()
    return job


@pytest.mark.parametrize(
    ("old", "new", "expected", "reason"),
    [
        ("* 100", "* 10", "a0 b0 b1 c0", "step-1 runs again: the function `first` changed"),
        ("- 200", "- 300", "b0 b1 c0", "step-2 runs again: the function `second` changed"),
    ],
)
def test_a_changed_step_and_those_after_it_run_again(failed, old, new, expected, reason):
    ran, said = failed.retry(MENDED.replace(old, new))
    assert ran == expected and reason in said


@pytest.mark.parametrize(("rounds", "expected"), [(2, "c0"), (3, "b2 c0"), (1, "b0 c0")])
def test_finished_rounds_are_kept_as_far_as_the_limit_allows(failed, rounds, expected):
    ran, said = failed.retry(rounds=rounds)
    assert ran == expected and "runs again" not in said


def test_changed_input_is_read_again(failed):
    failed.jobs.write({"in": "7\n8\n"})
    assert "step-1 runs again: the input in changed" in failed.retry()[1]


def test_a_step_whose_output_was_removed_runs_again(failed):
    shutil.rmtree(failed.jobs.folder / "out")
    assert "step-1 runs again: its output is gone" in failed.retry()[1]


def test_a_job_with_no_fingerprints_goes_back_to_its_first_step(failed):
    for file in failed.jobs.folder.glob("out/_temporary/*/kept-*"):
        sealed = decode(file.read_bytes(), SealedStage, file.name)
        file.write_bytes(encode({"pairs": sealed.pairs, "skipped": sealed.skipped}))
    folder = RunFolder.of(failed.request(CODE, failed.spec(2)).job, failed.jobs.folder)
    job = folder.load()
    checkpoint = Checkpoint.unpack(job.status.checkpoint)
    checkpoint.progress.finished.clear()
    job.status.checkpoint = checkpoint.pack()
    folder.save(job)
    ran, said = failed.retry()
    assert ran == "a0 b0 b1 c0" and "kept no record" in said


def test_a_retry_with_other_steps_is_refused(failed):
    spec = failed.spec(2)
    spec["steps"].pop()
    with pytest.raises(ManifestError, match="cannot add, remove or rename steps"):
        run_request(failed.request(MENDED, spec), RunListener())
