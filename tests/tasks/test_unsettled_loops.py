"""A loop ends because it has settled, or because the manifest says that it may stop."""

import pytest

from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.local.request import LocalRequest, RunListener
from mapreduce_operator.local.run import run_request

CODE = """
from mapreduce import task

def halve(_, number):
    with open(task.params["log"], "a") as log:
        log.write(str(task.round) * (number != "bad"))
    if (number := int(number)) > 1:
        task.count("halved")
    yield None, max(number // 2, 1)

def name(_, number):
    yield None, f"n{number}"
"""
LOOP = {"mapper": {"function": "halve"}}
AFTER = {"mapper": {"function": "name"}}


class Loop:
    """From 16 it takes four rounds to reach 1, and a fifth to see that nothing moves."""

    def __init__(self, jobs):
        self._jobs, self._log = jobs, jobs.folder / "log"
        jobs.write({"in": "16\nbad\n"})

    def _spec(self, after, repeat):
        steps = [LOOP | {"repeat": {"while": "halved"} | repeat}, *after]
        faults = {"maxSkippedRecords": 1}
        return {"steps": steps, "params": {"log": str(self._log)}, "faults": faults}

    def run(self, *after, **repeat):
        return self._jobs.run(CODE, **self._spec(after, repeat))

    def retry(self, *after, **repeat):
        job = MapReduceJob.from_manifest(self._jobs.manifest(CODE, **self._spec(after, repeat)))
        request = LocalRequest(job, self._jobs.folder, workers=1, sequential=True, retry=True)
        return run_request(request, RunListener()).status

    @property
    def rounds_run(self):
        return self._log.read_text()

    @property
    def output(self):
        (skipped,) = (self._jobs.folder / "out/_skipped").iterdir()
        assert len(skipped.read_text().splitlines()) == 1
        return (self._jobs.folder / "out/part-00000").read_text().strip()


@pytest.fixture
def loop(jobs):
    return Loop(jobs)


def test_reaching_max_fails_and_publishes_nothing(loop):
    result = loop.run(max=4).failed("step-1 has not settled", "halved is still 1", "atMax: stop")
    assert not result.parts and not (result.output / "_SUCCESS").exists()


def test_settling_in_the_last_round_succeeds(loop):
    assert loop.run(max=5).succeeded().lines == ["1"]


def test_at_max_stop_accepts_the_last_round(loop):
    assert loop.run(max=2, atMax="stop").succeeded().lines == ["4"]


def test_at_max_needs_while(loop):
    with pytest.raises(ValueError, match="atMax applies only together with while"):
        loop.run(max=2, atMax="stop", **{"while": None})


@pytest.mark.parametrize("first_max", [1, 2])
@pytest.mark.parametrize(("after", "output"), [((), "1"), ((AFTER,), "n1")])
def test_a_retry_with_a_higher_max_goes_on(loop, first_max, after, output):
    loop.run(*after, max=first_max).failed("has not settled")
    assert "has not settled" in loop.retry(*after, max=3).message
    status = loop.retry(*after, max=9)
    assert (status.phase, status.counters) == ("Succeeded", {"halved": 4})
    assert (loop.output, loop.rounds_run) == (output, "01234")


@pytest.mark.parametrize(
    ("most", "after", "output", "rounds_run"),
    [(1, (), "8", "00"), (3, (), "2", "0122"), (3, (AFTER,), "n2", "012")],
)
def test_a_retry_may_accept_the_result(loop, most, after, output, rounds_run):
    loop.run(*after, max=most).failed("has not settled")
    status = loop.retry(*after, max=most, atMax="stop")
    assert (status.phase, status.counters) == ("Succeeded", {"halved": most})
    assert (loop.output, loop.rounds_run) == (output, rounds_run)


def test_a_retry_that_changes_nothing_gains_no_round(loop):
    loop.run(max=4).failed("has not settled")
    assert "has not settled" in loop.retry(max=4).message


def test_a_retry_that_drops_at_max_does_not_keep_the_unsettled_result(loop):
    raising = {"mapper": {"command": "false"}}
    loop.run(raising, max=2, atMax="stop").failed("s2-map-00000")
    assert "has not settled" in loop.retry(AFTER, max=2).message


@pytest.mark.parametrize("misspelt", ["havled", "halve", "number"])
def test_a_counter_that_is_neither_mentioned_nor_counted_fails(loop, misspelt):
    loop.run(max=9, **{"while": misspelt}).failed(f"the counter {misspelt},", "counted: halved")


def settle(jobs, number, mapper, counter, code=None, **spec):
    jobs.write({"in": f"{number}\n"})
    return jobs.run(
        code, steps=[{"mapper": mapper, "repeat": {"max": 9, "while": counter}}], **spec
    )


def test_a_counter_that_is_only_counted_or_only_mentioned_is_right(jobs):
    code = """
        from mapreduce import task
        def halve(_, number):
            if int(number) > 1:
                task.count("hal" + "VED".lower())
                task.count("moved")
            yield None, max(int(number) // 2, 1)
    """
    halve, output = {"function": "halve"}, {"ifExists": "replace"}
    assert settle(jobs, 8, halve, "halved", code, output=output).succeeded().lines == ["1"]
    assert settle(jobs, 1, halve, "moved", code, output=output).succeeded().lines == ["1"]


def test_the_script_of_a_command_may_mention_the_counter(jobs):
    jobs.write({"step.sh": "cat; [ -z never ] && echo reporter:counter:loop,moved,1 >&2; true"})
    command, files = {"command": "sh step.sh"}, {"step.sh": "step.sh"}
    settle(jobs, 1, command, "loop.mvoed", files=files).failed("neither mentions nor counts")
    settle(jobs, 1, command, "loop.moved", files=files).succeeded()
