"""Real mrjob classes, run as docs/hadoop.md says, against mrjob's own runner."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 13), reason="mrjob needs Python 3.12")

MOST_USED = """
from mrjob.job import MRJob
from mrjob.step import MRStep

class MostUsed(MRJob):
    def words(self, _, line):
        self.increment_counter("text", "lines")
        for word in line.split():
            yield word, 1

    def add(self, word, counts):
        yield word, sum(counts)

    def gather(self, word, counts):
        yield None, (sum(counts), word)

    def choose(self, _, counted):
        yield max(counted)

    def steps(self):
        return [
            MRStep(mapper=self.words, combiner=self.add, reducer=self.gather),
            MRStep(reducer=self.choose),
        ]

if __name__ == "__main__":
    MostUsed.run()
"""
FOLLOWERS = """
from mrjob.job import MRJob

class Followers(MRJob):
    SORT_VALUES = True

    def mapper(self, _, line):
        words = line.split()
        yield from zip(words, words[1:])

    def reducer(self, word, followers):
        yield word, list(followers)

if __name__ == "__main__":
    Followers.run()
"""


@pytest.fixture(autouse=True)
def _texts(jobs, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    jobs.write({"in/a": "thé sea thé air\nsea salt\n", "in/b": "thé boat thé sea\n"})


def by_mrjob(jobs, code):
    jobs.write({"by_mrjob.py": code})
    command = [sys.executable, "by_mrjob.py", "--no-conf", "--runner=inline", "in"]
    ran = subprocess.run(command, cwd=jobs.folder, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return sorted(ran.stdout.splitlines())


def test_the_documented_steps_give_what_mrjob_gives(jobs):
    page = (Path(__file__).parents[2] / "docs/hadoop.md").read_text()
    manifest = yaml.safe_load(re.search(r"## mrjob\n.*?```yaml\n(.*?)```", page, re.DOTALL)[1])
    result = jobs.run(MOST_USED, steps=manifest["spec"]["steps"]).succeeded()
    assert result.lines == by_mrjob(jobs, MOST_USED) == ['4\t"th\\u00e9"']
    assert result.status.counters == {"text.lines": 3}


def test_sorted_values(jobs):
    step = {role: {"command": f"python job.py --{role}"} for role in ("mapper", "reducer")}
    step["streaming"] = {"mapOutput": {"keyFields": 2}, "partitionBy": "-k1,1"}
    result = jobs.run(FOLLOWERS, steps=[step | {"partitions": 2}]).succeeded()
    assert sorted(result.lines) == by_mrjob(jobs, FOLLOWERS)
    assert '"th\\u00e9"\t["air", "boat", "sea", "sea"]' in result.lines
