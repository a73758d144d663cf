"""After any edits, kills and damage, a run gives what it would with an empty cache."""

import gc
import os
import random
import shutil
import signal
from unittest import mock

import pytest

from mapreduce.cache import folder
from tests.cache.daily import lines

CODE = """
import sys, time
from mapreduce import task

STRIP = 0

def unseen():
    return sys.__dict__["modules"]["mapreduce.task"].__dict__["params"].get("unseen", "")

def clean(word):
    return word.lower()[STRIP:]

def mapper(_, line):
    task.count("lines")
    time.sleep(0.003 * ("Ash" in line))
    if line.startswith("yew"):
        raise ValueError("no yew")
    for word in line.split():
        yield clean(word) + task.params["suffix"] + unseen(), len(line) / 7

def combiner(word, shares):
    task.count("combined")
    yield word, sum(map(float, shares))

def reducer(word, shares):
    task.count("words")
    yield word, [*shares, open("note").read(), 1]

def later(word, value):
    yield str(value)[:2], word
"""
EDITS = [
    ("STRIP = 0", "STRIP = 1"),
    (".lower()", ".upper()"),
    ("read(), 1]", "read(), 2]"),
    ("[:2], word", "[:3], word"),
    ("[:", "[ :"),
    ("sum(map(", "max(map("),
    (
        "def later(word, value):\n    yield str(value)",
        "def later(word, value):\n    yield task.id + str(value)",
    ),
]
MAP, LATER = {"mapper": {"function": "mapper"}}, {"mapper": {"function": "later"}}
REDUCE, SORT = {"reducer": {"function": "reducer"}}, {"reducer": {"builtin": "identity"}}
BY_RANGE = {"partitioner": {"builtin": "range"}}
REDUCERS = [{"function": "reducer"}, {"builtin": "sum"}, {"builtin": "min"}, {"command": "uniq -c"}]
STEPS = [
    [MAP | REDUCE],
    [MAP | REDUCE | {"combiner": {"function": "combiner"}}, LATER | SORT | BY_RANGE],
    [MAP | REDUCE | BY_RANGE, LATER],
    [MAP, LATER | SORT],
    [MAP | {"cache": False}, LATER | {"repeat": {"max": 2}}],
    [MAP | {"reducer": {"builtin": "sum"}}],
    [MAP | {"reducer": {"builtin": "max"}} | BY_RANGE],
    [MAP | {"reducer": {"command": "uniq -c"}}],
]


class Series:
    def __init__(self, daily, seed):
        self.daily, self.chance = daily, random.Random(seed)
        daily.code = CODE
        daily.spec = {
            "steps": STEPS[seed % len(STEPS)],
            "params": {"suffix": ""},
            "files": {"note": "note"},
            "faults": {"maxSkippedRecords": 1000},
        }
        daily.jobs.write({"note": "a", "in/kept": "oak\n"})

    def add_or_replace_a_file(self):
        name = f"in/{self.chance.randrange(3):02d}/{self.chance.randrange(9)}"
        self.daily.jobs.write({name: lines(self.chance.random(), self.chance.randrange(9))})

    def remove_a_file(self):
        if files := sorted(self.daily.folder.glob("in/*/*")):
            self.chance.choice(files).unlink()

    def edit_in_secret(self):
        file = self.chance.choice(
            [*sorted(self.daily.folder.glob("in/*/*")), self.daily.folder / "note"]
        )
        before = file.stat()
        file.write_text(file.read_text().translate(str.maketrans("aeo", "eoa")))
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    def edit_the_code(self):
        old, new = self.chance.choice(EDITS)
        code = self.daily.code
        self.daily.code = code.replace(new, old) if new in code else code.replace(old, new)

    def edit_the_manifest(self):
        choices = {
            "params": [{"suffix": ""}, {"suffix": "s"}, {"suffix": "", "unseen": "!"}],
            "partitions": [1, 2, 3],
            "steps": STEPS,
            "output": [{}, {"format": "jsonl"}, {"compression": "gzip"}],
            "inputs": [[{"path": "in"}], [{"path": "in", "splitSize": 40}]],
        }
        field = self.chance.choice([*sorted(choices), "steps", "params"])
        self.daily.spec[field] = self.chance.choice(choices[field])

    def change_the_reducer(self):
        first, *later = self.daily.spec["steps"]
        others = [each for each in REDUCERS if each != first.get("reducer")]
        self.daily.spec["steps"] = [first | {"reducer": self.chance.choice(others)}, *later]

    def damage(self):
        # Keys hold inodes and times, so only the choices, not the files, are the same in each run.
        files = sorted(self.daily.entries.glob("*"))
        for place, how in [(self.chance.random(), self.chance.randrange(4)) for _ in range(3)]:
            if files and (file := files.pop(int(place * len(files)))):
                data, other = file.read_bytes(), files[0].read_bytes() if files else b""
                flipped = data[:-9] + bytes(byte ^ 1 for byte in data[-9:-8]) + data[-8:]
                file.unlink() if how == 3 else file.write_bytes((data[:-1], flipped, other)[how])

    def kill_a_run(self):
        """As it is about to publish one of its files, in the cache or the output."""
        arguments, renames = self.daily.arguments(), iter(range(self.chance.randrange(20)))
        rename = os.rename

        def rename_or_die(*paths):
            if next(renames, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            rename(*paths)

        if not (child := os.fork()):
            try:
                with mock.patch.object(os, "rename", rename_or_die):
                    self.daily.jobs.run(**arguments)
            finally:
                os.kill(os.getpid(), signal.SIGKILL)
        os.waitpid(child, 0)

    def run(self, length):
        edits = [self.add_or_replace_a_file] * 2 + [self.remove_a_file, self.edit_in_secret]
        edits += [self.edit_the_code, self.edit_the_manifest, self.change_the_reducer] * 2
        reused = 0
        for _ in range(length):
            self.chance.choice(edits)()
            for fault in (self.kill_a_run, self.damage):
                if self.chance.random() < 0.3:
                    fault()
            self.daily.check()
            reused += sum(use.maps_reused for use in self.daily.use)
            for output in self.daily.folder.glob("out-*"):
                shutil.rmtree(output)
        assert reused


@pytest.fixture(autouse=True)
def _small_chunks_and_spills(monkeypatch):
    monkeypatch.setattr(folder, "CHUNK_BYTES", 100)
    monkeypatch.setenv("MAPREDUCE_SHUFFLE_LIMITS", "spill_bytes=600,fan_in=3")


@pytest.fixture(autouse=True)
def _quick_runs(monkeypatch):
    """Each run looks through all objects for open files. A kill loses nothing that is unsynced."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    gc.freeze()
    yield
    gc.unfreeze()


def test_a_short_series(daily):
    Series(daily, 1).run(10)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(6))
def test_a_long_series(daily, seed):
    Series(daily, seed).run(100)
