"""A word count whose tasks record each run and can be held at a gate, so faults land on cue."""

import os
import textwrap
from collections import Counter
from typing import NamedTuple

import psutil

from tests.support.waiting import wait_until

MAPS, PARTITIONS = 6, 3

CODE = """
import os, pathlib, random, signal, time
from mapreduce import task

HERE = pathlib.Path(task.params["here"])
NAME = lambda: task.id.removeprefix("s0-")

def pass_gate(name):
    with open(HERE / "runs", "a") as runs:
        runs.write(f"{name} {task.attempt} {os.getpid()}\\n")
    while any((HERE / "gates" / gate).exists() for gate in (name, f"{name}.{task.attempt}")):
        time.sleep(0.02)

def enter():
    pass_gate(NAME())
    on_entry()

def on_entry():
    pass

def key_of(word):
    return word

class mapper:
    def __init__(self):
        enter()

    def __call__(self, offset, line):
        task.count("lines")
        for word in line.split():
            yield key_of(word), 1

class reducer:
    def __init__(self):
        enter()

    def __call__(self, word, counts):
        total = sum(counts)
        task.count("words", total)
        yield word, total
"""


class Run(NamedTuple):
    task: str
    attempt: int
    pid: int


class GatedJob:
    def __init__(self, jobs):
        self.jobs, self.folder = jobs, jobs.folder
        (self.folder / "gates").mkdir()
        texts = ["".join(f"w{n * m % 37} w{m}\n" for m in range(50)) for n in range(MAPS)]
        jobs.write({f"in/{n}.txt": text.ljust(500) for n, text in enumerate(texts)})
        self.clean = jobs.run(**self.job("", {}), output={"path": "clean"}).succeeded()
        (self.folder / "runs").write_text("")

    def start(self, extra_code="", processes=2, **faults):
        return self.jobs.start(**self.job(extra_code, faults), processes=processes)

    def hold(self, *gates):
        for gate in gates:
            (self.folder / "gates" / gate).touch()

    def release(self, *gates):
        for gate in gates or os.listdir(self.folder / "gates"):
            (self.folder / "gates" / gate).unlink()

    def runs(self):
        lines = (self.folder / "runs").read_text().split("\n")[:-1]
        return [Run(task, int(n), int(pid)) for task, n, pid in map(str.split, lines)]

    def times_run(self):
        return Counter(run.task for run in self.runs())

    def reached(self, task, nth=0):
        def runs_of_task():
            return [run for run in self.runs() if run.task == task][nth:]

        return wait_until(runs_of_task, f"run {nth} of {task}")[0]

    def assert_clean(self, result):
        result.succeeded()
        assert result.parts == self.clean.parts
        assert result.status.counters == self.clean.status.counters
        assert result.status.statistics == self.clean.status.statistics
        return result.status

    def job(self, code, faults):
        """`code` is text to add to the word count, or the whole field."""
        return {
            "code": CODE + textwrap.dedent(code) if isinstance(code, str) else code,
            "params": {"here": str(self.folder)},
            "inputs": [{"path": "in", "splitSize": 500}],
            "partitions": PARTITIONS,
            "faults": {"backupTasks": False, **faults},
        }


def worker_of(run):
    """The agent, the slot parent and the slot."""
    slot = psutil.Process(run.pid)
    return [slot.parent().parent(), slot.parent(), slot]


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
