"""Times runs with a cache against the same runs without one, on this machine.

Exits with 1 if a job fails or an output is wrong. A missed target only shows in the report.
"""

import argparse
import itertools
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.datasets import prepare
from benchmarks.engines import mapreduce_run
from benchmarks.environments import CACHE, compile_bytecode, variables
from benchmarks.measure import isolated, measure
from benchmarks.outputs import WrongOutputError
from benchmarks.targets import Target

DAYS, COSTLY_RECORDS, SMALL_FILES = 31, 1200, 10_000
CODE = """
import time

def words(_, line):
    for word in line.split():
        yield word, 1

def costly(_, line):
    end = time.thread_time() + 0.001
    while time.thread_time() < end:
        pass
    yield line.split()[0], 1

def nothing(_, line):
    pass
"""


class Runs:
    """Each run's seconds, by name."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._numbers = folder, itertools.count()
        self._seconds: dict[str, list[float]] = defaultdict(list)

    def run(self, name: str, source: Path, mapper: str, cache: str = "", **fields: Any) -> Path:
        output = self.folder / f"out-{next(self._numbers)}"
        spec = {
            "code": {"inline": CODE},
            "inputs": [{"path": str(source)}],
            "steps": [{"mapper": {"function": mapper}, "reducer": {"builtin": "sum"}}],
            "output": {"path": str(output)},
            "cache": {"path": str(self.folder / cache)} if cache else None,
        }
        command = isolated(mapreduce_run(spec | fields, self.folder))
        seconds = measure(command, self.folder, variables(self.folder), timeout=120).seconds
        print(f"{name}: {seconds:.2f} s", file=sys.stderr)
        self._seconds[name].append(seconds)
        return output

    def ratio(self, name: str, other: str, *, with_start_up: bool) -> float:
        start_up = 0 if with_start_up else statistics.median(self._seconds["start-up"])
        above, below = (statistics.median(self._seconds[each]) for each in (name, other))
        return (above - start_up) / (below - start_up)

    def daily(
        self, name: str, days: list[list[bytes]], mapper: str, *, times_filling: bool
    ) -> None:
        source, cache = self.folder / "days", "daily-cache"
        write_files(source, days[:-1])
        filled = self.run(f"{name}, filling", source, mapper, cache)
        if times_filling:
            require_same(filled, self.run(f"{name}, 30 days", source, mapper))
        write_files(source, days[-1:], len(days) - 1)
        added = self.run(f"{name}, the last day", source, mapper, cache)
        require_same(added, self.run(f"{name}, 31 days", source, mapper))
        for folder in (source, self.folder / cache):
            shutil.rmtree(folder)


def write_files(folder: Path, files: list[list[bytes]], first: int = 0) -> None:
    folder.mkdir(exist_ok=True)
    for number, lines in enumerate(files, first):
        (folder / f"{number:05d}.txt").write_bytes(b"".join(lines))


def require_same(output: Path, expected: Path) -> None:
    found, wanted = ([p.read_bytes() for p in sorted(f.glob("part-*"))] for f in (output, expected))
    if found != wanted or not any(found):
        raise WrongOutputError(f"{output} differs from {expected}, which had no cache")


def targets(runs: Runs, lines: list[bytes], scale: float, rounds: int) -> Iterator[Target]:
    def cut(files: int, each: int) -> list[list[bytes]]:
        return [lines[number * each : (number + 1) * each] for number in range(files)]

    def target(title: str, limit: float, name: str, other: str, with_start_up: bool) -> Target:
        ratios = (runs.ratio(name, other, with_start_up=w) for w in (with_start_up, False))
        return Target(title, "at most", limit, *ratios)

    tiny, small = runs.folder / "tiny", runs.folder / "small"
    write_files(tiny, cut(1, 10))
    write_files(small, cut(round(SMALL_FILES * scale), 10))
    runs.daily("costly", cut(DAYS, round(COSTLY_RECORDS * scale)), "costly", times_filling=False)
    first = runs.run("small files, filling", small, "words", "small-cache")
    # The least that a run can do: list the same files, and publish a copy of the same output.
    listing = {"path": str(small), "limit": 1, "mapper": {"function": "nothing"}}
    least = {"inputs": [listing, {"path": str(first)}], "steps": [{}]}
    for _ in range(rounds):
        runs.run("start-up", tiny, "words")
        runs.daily("words", cut(DAYS, len(lines) // DAYS), "words", times_filling=True)
        require_same(runs.run("nothing changed", small, "words", "small-cache"), first)
        runs.run("listing and publishing", small, "", "", **least)
    yield target(
        "The 31st day, 1 ms a record", 0.1, "costly, the last day", "costly, 31 days", True
    )
    yield target(
        "The 31st day of word count", 1 / 3, "words, the last day", "words, 31 days", False
    )
    yield target(
        "Nothing changed, many files", 2, "nothing changed", "listing and publishing", True
    )
    yield target("Word count, filling a cache", 1.2, "words, filling", "words, 30 days", True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cache", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="for all but the costly row")
    parser.add_argument("--scale", type=float, default=1, help="multiplies records and files")
    parser.add_argument("--data", type=Path, default=CACHE, help=f"default: {CACHE}")
    options = parser.parse_args()
    compile_bytecode()
    text = sorted(prepare("text", options.scale / 2, options.data).iterdir())
    lines = [line for file in text for line in file.read_bytes().splitlines(keepends=True)]
    with tempfile.TemporaryDirectory() as folder:
        found = list(targets(Runs(Path(folder)), lines, options.scale, options.rounds))
    print("| Job | At most | Measured | Without start-up | Holds |\n|---|---|---|---|---|")
    for each in found:
        figures = " | ".join(f"{figure:.2f}" for figure in (each.limit, each.value, each.aside))
        print(f"| {each.name} | {figures} | {'yes' if each.holds else 'no'} |")


if __name__ == "__main__":
    main()
