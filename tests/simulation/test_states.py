"""The three tables of transitions, against what the simulation does and what the docs say."""

import pickle
import re
from pathlib import Path

import pytest

from mapreduce.protocol.work import TaskKind
from mapreduce_operator.master.job_progress import JobProgress
from mapreduce_operator.master.job_state import JOB_TRANSITIONS, JobState
from mapreduce_operator.master.master import Master
from mapreduce_operator.master.master_state import MASTER_TRANSITIONS
from mapreduce_operator.master.task_state import TASK_TRANSITIONS, TaskState
from mapreduce_operator.master.task_table import TaskTable
from tests.simulation.cluster import ModelCluster
from tests.simulation.operator_process import OperatorProcess

TABLES = [JOB_TRANSITIONS, TASK_TRANSITIONS, MASTER_TRANSITIONS]


@pytest.fixture
def seen(monkeypatch):
    """Every write of a state, whether or not it asked the table."""
    changes = set()

    class TaskStates(bytearray):
        def __setitem__(self, index, state):
            changes.add((TaskState(self[index]), state))
            super().__setitem__(index, state)

    def watch(kind):
        write = kind.__setattr__

        def watched(instance, name, value):
            if name == "state" and hasattr(instance, name):
                changes.add((instance.state, value))
            write(instance, name, TaskStates(value) if name == "states" else value)

        monkeypatch.setattr(kind, "__setattr__", watched)

    for kind in (JobProgress, TaskTable, Master):
        watch(kind)
    return changes


def after_each_step(monkeypatch, check):
    step = OperatorProcess.step
    monkeypatch.setattr(OperatorProcess, "step", lambda process: (step(process), check(process)))


def test_the_simulation_takes_every_transition_and_no_other(monkeypatch, seen):
    def states_agree_with_attempts(process):
        stage = process.master.job.stage
        for table in (stage.maps, stage.reduces) if stage else ():
            for index, state in enumerate(table.states):
                assert (state == TaskState.COMPLETED) == (table.winners[index] is not None)
                assert (state == TaskState.IN_PROGRESS) == (index in table.running)

    after_each_step(monkeypatch, states_agree_with_attempts)
    allowed = set().union(*TABLES)
    for seed in range(1000):
        ModelCluster(seed).run()
        if seen >= allowed:
            break
    assert seen == allowed


def test_asking_for_the_status_changes_nothing(monkeypatch):
    def ask(process):
        before = pickle.dumps(process.master)
        process.master.status(process.cluster.now)
        assert pickle.dumps(process.master) == before

    after_each_step(monkeypatch, ask)
    for seed in range(4):
        ModelCluster(seed).run()


def test_a_transition_outside_the_table_is_refused():
    progress, tasks = JobProgress(), TaskTable(0, TaskKind.MAP, 1)
    with pytest.raises(RuntimeError, match=r"PLANNING_JOB.* to .*SUCCEEDED"):
        progress.move_to(JobState.SUCCEEDED)
    tasks.set_winner(0, "first")
    with pytest.raises(RuntimeError, match=r"COMPLETED.* to .*COMPLETED"):
        tasks.set_winner(0, "second")
    assert (progress.state, tasks.winners) == (JobState.PLANNING_JOB, ["first"])


def test_the_docs_show_the_same_tables():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    shown = re.findall(r"^\| `([A-Z_]+)` \| `([A-Z_]+)` \| (.+) \|$", page, re.MULTILINE)
    rows = [(old.name, new.name, when) for table in TABLES for (old, new), when in table.items()]
    assert sorted(shown) == sorted(rows)
