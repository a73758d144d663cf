"""A job over days of words, whose functions say when they are called."""

import itertools
import random
import shutil
import textwrap

import yaml

from tests.cli.shell import Shell

WORDS = """
from mapreduce import task

def called(what):
    with open(CALLS, "a") as file:
        file.write(what + "\\n")

def clean(word):
    return word.lower()

def mapper(offset, line):
    called(task.input_path)
    task.count("lines")
    if line == "bad":
        raise ValueError("a bad line")
    for word in line.split():
        yield clean(word), len(line)

def reducer(word, lengths):
    called("reducer")
    task.count("words")
    yield word, list(lengths)

def by_length(word, lengths):
    called("by_length")
    yield len(lengths), word
"""


def lines(seed, count=6):
    chance = random.Random(seed)
    words = ["Ash", "birch", "Cedar", "elm", "fir", "oak", "pine", "yew", f"tree{seed}"]
    return "".join(" ".join(chance.choices(words, k=3)) + "\n" for _ in range(count))


def result_of(run):
    """All that must not depend on the cache."""
    files = sorted(path for path in run.output.rglob("*") if path.is_file())
    content = {str(path.relative_to(run.output)): path.read_bytes() for path in files}
    return content | {"_SUCCESS": None}, run.status.counters, run.status.statistics


class Daily:
    def __init__(self, jobs):
        self.jobs, self.folder, self._numbers = jobs, jobs.folder, itertools.count()
        self.log = jobs.folder / "calls"
        self.code, self.spec = WORDS, {}
        self.entries = jobs.folder / "cache/_mapreduce-cache"

    def add(self, *days):
        self.jobs.write({f"in/{day:02d}/words.txt": lines(day) for day in days})

    def edit(self, old, new):
        assert old in self.code
        self.code = self.code.replace(old, new)

    def check_after_a_new_day(self, fact):
        """With a second step that yields `fact`, and has a task for each part of the first."""
        self.code += f"def later(word, length):\n    yield word, {fact}\n"
        later = {"path": "step://step-1", "splitSize": 1, "mapper": {"function": "later"}}
        self.spec = {"steps": [{"mapper": {"function": "mapper"}}, {"inputs": [later]}]}
        self.run()
        self.add(1)
        self.check()

    def arguments(self, **more):
        spec = {"cache": {"path": "cache"}} | self.spec | more
        spec["output"] = {"path": f"out-{next(self._numbers)}"} | spec.get("output", {})
        code = self.code and f"CALLS = {str(self.log)!r}\n{textwrap.dedent(self.code)}"
        return {"code": code, **spec}

    def run(self, **more):
        """Sets `calls` to the functions that ran, with the mapper's files in place of its name."""
        self.log.write_text("")
        run = self.jobs.run(**self.arguments(**more)).succeeded()
        self.calls, self.status = set(self.log.read_text().split()), run.status
        self.use = [step.cache for step in run.status.steps]
        return run

    def dry_run(self, **more):
        self.jobs.write({"job.yaml": yaml.safe_dump(self.jobs.manifest(**self.arguments(**more)))})
        return Shell(self.folder)("run", "job.yaml", "--dry-run").out

    def check(self, **more):
        """Run, compare with an empty cache, and give the calls."""
        shutil.rmtree(self.folder / "empty", ignore_errors=True)
        expected = result_of(self.run(**more | {"cache": {"path": "empty"}}))
        assert result_of(self.run(**more)) == expected
        return self.calls


def day(number):
    return f"in/{number:02d}/words.txt"
