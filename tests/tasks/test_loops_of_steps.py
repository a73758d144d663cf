"""`repeat.after`: a round of several steps."""

import pytest

from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request

CODE = """
import os
from mapreduce import task

def note(letter):
    if os.path.exists(f"{task.params['log']}-{letter}{task.round}"):
        raise ValueError("asked to fail")
    with open(task.params["log"], "a") as log:
        log.write(f"{letter}{task.round} ")

def parse(_, line):
    yield "n", int(line)

def halve(key, number):
    note("h")
    task.count("halved", number > 1)
    yield key, max(number // 2, 1)

def least(key, numbers):
    note("l")
    yield key, min(numbers)
"""
WHOLE = "h0 l0 h1 l1 h2 l2 h3 l3 "


class Loop:
    """The last step reads the round's input too, and it is the first that counts."""

    def __init__(self, jobs):
        self._jobs, self.log = jobs, jobs.folder / "log"
        jobs.write({"in": "8\n"})

    def run(self, code=CODE, retry=False, **repeat):
        last = {
            "inputs": [{"path": "step://start"}, {"path": "step://halve"}],
            "reducer": {"function": "least"},
            "repeat": {"after": "start", "while": "halved", "max": 9} | repeat,
        }
        steps = [
            {"name": "start", "mapper": {"function": "parse"}},
            {"name": "halve", "mapper": {"function": "halve"}},
            last,
        ]
        spec = {"steps": steps, "params": {"log": str(self.log)}, "faults": {"maxAttempts": 1}}
        job = MapReduceJob.from_manifest(self._jobs.manifest(code, **spec))
        request = LocalRequest(job, self._jobs.folder, workers=1, sequential=True, retry=retry)
        return run_request(request, RunListener()).status

    def check(self, status, log):
        assert (status.phase, status.counters) == ("Succeeded", {"halved": 3}), status.message
        assert (self._jobs.folder / "out/part-00000").read_text() == "n\t1\n"
        assert [step.statistics.input_records for step in status.steps] == [1, 4, 8]
        assert self.log.read_text() == log


@pytest.fixture
def loop(jobs):
    return Loop(jobs)


def test_each_round_runs_every_step(loop):
    loop.check(loop.run(), WHOLE)


def test_a_retry_with_a_higher_max_goes_on(loop):
    assert "halved is still 1" in loop.run(max=2).message
    loop.check(loop.run(retry=True), WHOLE)


@pytest.mark.parametrize("failing", ["l0", "h2", "l2"])
def test_a_retry_goes_on_from_the_middle_of_a_round(loop, failing):
    (cue := loop.log.with_name(f"log-{failing}")).touch()
    assert loop.run().phase == "Failed"
    cue.unlink()
    loop.check(loop.run(retry=True), WHOLE)


@pytest.mark.parametrize(("failing", "before"), [("h2", 4), ("l2", 5)])
def test_a_change_to_any_of_its_steps_starts_the_loop_again(loop, failing, before):
    (cue := loop.log.with_name(f"log-{failing}")).touch()
    assert loop.run().phase == "Failed"
    cue.unlink()
    status = loop.run(CODE.replace("min(numbers)", "sorted(numbers)[0]"), retry=True)
    loop.check(status, WHOLE[: 3 * before] + WHOLE)


def test_after_names_an_earlier_step(loop):
    with pytest.raises(ValueError, match="after: no earlier step is named stat"):
        loop.run(after="stat")
