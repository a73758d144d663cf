"""What the page works out, held against jobs whose truth is known."""

import re
from datetime import UTC, datetime

import pytest

from mapreduce_operator.api.resource import MapReduceJob
from mapreduce_operator.api.status import StepStatus, TaskTally
from mapreduce_operator.client.job_analysis import JobAnalysis
from mapreduce_operator.client.job_source import FoundJob, LogFilter
from mapreduce_operator.client.units import tally_remarks
from tests.master.driven_master import DrivenMaster
from tests.ui.large_job import SPLIT, LargeJob


def analysis_of(job):
    return JobAnalysis(FoundJob(job.to_manifest(), "", "key", datetime.now(UTC)))


def test_time_remaining_rates_and_skew():
    large = LargeJob(maps=2000, partitions=20, workers=20)
    halfway = analysis_of(large.run_until(lambda status: status.steps[0].map.completed >= 1000))
    then = large.now
    large.run_until(lambda status: status.steps[0].map.completed == 2000)
    seconds = large.now - then
    ended = analysis_of(large.run_until(lambda status: status.ended))

    foretold = re.fullmatch(r"about (\d+)m(\d+)s in this map phase", halfway.remaining)
    assert 60 * int(foretold[1]) + int(foretold[2]) == pytest.approx(seconds, rel=0.15)
    assert halfway.speed.input == pytest.approx(1000 * SPLIT / seconds, rel=0.25)
    assert halfway.skew is None
    assert "partition 7 has 15.1 GB, and the median is 1.7 GB" in ended.skew
    assert ended.local_share == 0.9


def test_in_a_loop_the_step_in_hand_may_come_before_one_that_has_finished():
    job = LargeJob(maps=2, partitions=1, workers=1).run_until(lambda status: status.ended)
    job.status.steps.insert(0, StepStatus(name="first", round=1, map=TaskTally(total=2)))

    assert analysis_of(job).step.name == "first"


def test_even_partitions_are_no_cause_for_a_warning():
    large = LargeJob(maps=10, partitions=7, workers=2)

    assert analysis_of(large.run_until(lambda status: status.ended)).warnings == []


def test_a_newer_operators_history_leaves_the_rest_to_show():
    job = LargeJob(maps=10, partitions=2, workers=2).run_until(lambda status: status.ended)
    job.status.history = "999:unknown"

    assert (analysis_of(job).rates, analysis_of(job).local_share) == ([], 0.9)


@pytest.mark.parametrize(
    ("task", "taken"),
    [("", "abcd"), ("map", "abc"), ("map-3", "ac"), ("s1-map-00003", "c"), ("map-3.1", "c")],
)
def test_a_task_may_be_named_in_part(task, taken):
    lines = [
        "[s0-map-00003.0] a",
        "[s0-map-00030.1] b",
        "[s1-map-00003.1] c",
        "[s1-reduce-00003.1] d",
    ]

    assert "".join(line[-1] for line in filter(LogFilter(task).takes_line, lines)) == taken


def test_progress_and_time_remaining_move_before_any_task_has_finished():
    driven = DrivenMaster(["a1", "b1"], 2)
    driven.pace = {"a1": 0.01, "b1": 0.01}
    for percent, remaining in ((10, "about 1m30s"), (20, "about 1m20s")):
        driven.wait(10)
        job = MapReduceJob(metadata={"name": "slow"}, spec=driven.spec, status=driven.status)
        assert tally_remarks(driven.status.steps[0].map) == f"{percent}%, 2 running"
        assert analysis_of(job).remaining == remaining
