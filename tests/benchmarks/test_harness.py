"""The benchmark must never report a time for a wrong output."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import datasets, floor, outputs, runner
from benchmarks.idle import Look, idle_share, seen_idle_share
from benchmarks.measure import CommandError, measure
from benchmarks.report import report
from benchmarks.results import Case, Results, Sample
from benchmarks.suites import DISK, FLOOR, OURS, RDD
from benchmarks.targets import targets
from benchmarks.workloads import WORKLOADS
from mapreduce_operator.api.history import Ending, Span

SORT_DAMAGE = {
    "a lost line": (lambda a, b: (a[1:], b), "but the input has"),
    "a doubled line": (lambda a, b: (a, [a[-1], *b]), "but the input has"),
    "a changed byte": (lambda a, b: (a, [*b[:-1], b[-1][:-2] + b"!\n"]), "but the input has"),
    "swapped lines": (lambda a, b: ([a[1], a[0], *a[2:]], b), "part-0 is out of order"),
    "swapped parts": (lambda a, b: (b, a), "part-1 is out of order"),
    "nothing": (lambda a, b: ([], []), "there is no output"),
}


def check_sort(tmp_path, damage):
    source = datasets.prepare("records", 0, tmp_path)
    lines = sorted((source / "00.txt").read_bytes().splitlines(keepends=True))
    (output := tmp_path / "output").mkdir()
    for number, part in enumerate(damage(lines[:5], lines[5:])):
        (output / f"part-{number}").write_bytes(b"".join(part))
    return outputs.check(WORKLOADS["sort"], source, output)


def test_a_right_sort_passes(tmp_path):
    assert check_sort(tmp_path, lambda a, b: (a, [], b)).startswith("10 lines")


@pytest.mark.parametrize("damage, message", SORT_DAMAGE.values(), ids=SORT_DAMAGE)
def test_a_wrong_sort_is_caught(tmp_path, damage, message):
    with pytest.raises(outputs.WrongOutputError, match=message):
        check_sort(tmp_path, damage)


@pytest.mark.parametrize("pattern, agrees", [("xyz", True), ("x", False)])
def test_engines_must_agree(tmp_path, monkeypatch, pattern, agrees):
    real = runner.command_for

    def command_for(case, source, output, scratch):
        if case.engine == OURS:
            return real(case, source, output, scratch)
        return ["/bin/sh", "-c", f"mkdir output; grep -h {pattern} {source}/* > output/part"], {}

    monkeypatch.setattr(runner, "command_for", command_for)
    # Not every machine that runs the tests lets its users make a network namespace.
    monkeypatch.setattr(runner, "isolated", list)
    results = Results(scale=0)
    cases = [Case(OURS, "grep"), Case(RDD, "grep")]
    samples = list(runner.Runner(results, tmp_path, timeout=120).run(cases, repeats=1, budget=1))

    assert [sample.error for sample in samples] == ["", ""]
    assert ("outputs differ" not in report(results)) == agrees
    assert any(target.value for target in targets(results)) == agrees


@pytest.mark.parametrize("module, batch_rows", [("records", 0), ("batches", 7_000)])
def test_the_floor_gives_the_mapper_as_many_lines_as_the_file_has(
    tmp_path, monkeypatch, module, batch_rows
):
    (path := tmp_path / "lines.txt").write_text(("x" * 99 + "\n") * 25_000)
    sizes = []

    def mapper(*arguments):
        yield sizes.append(arguments[0].num_rows if batch_rows else 1)

    monkeypatch.setattr(f"benchmarks.jobs.{module}.matches", mapper)
    floor.call_mapper("grep", path, batch_rows)
    assert (sum(sizes), max(sizes)) == (25_000, batch_rows or 1)


@pytest.mark.parametrize(("disk", "ratio"), [(1, 3), (4, 1.5)])
def test_the_sorts_floor_is_the_longer_of_the_mappers_time_and_the_disks(disk, ratio):
    times = {Case(OURS, "sort"): 7, Case(OURS, "wordcount", 0): 1}
    times |= {Case(FLOOR, "sort"): 2, Case(DISK, "sort"): disk}
    found = targets(Results(1, {}, [Sample(*each) for each in times.items()]))
    assert {t.name: t.value for t in found}["sort: times the floor, without start-up"] == ratio


def test_a_failed_command_is_an_error_with_its_last_words(tmp_path):
    with pytest.raises(CommandError, match="exit status 1\nno disk"):
        measure([sys.executable, "-c", "raise SystemExit('no disk')"], tmp_path, {}, timeout=60)


def test_ratios_come_from_medians_of_a_saved_run(tmp_path):
    times = {
        Case(OURS, "wordcount", 0): [1],
        Case(RDD, "wordcount", 0): [8],
        Case(OURS, "wordcount"): [5, 4, 60],
        Case(RDD, "wordcount"): [20],
    }
    samples = [Sample(case, t, digest="same") for case, each in times.items() for t in each]
    Results(1, samples=samples).save(tmp_path / "run.json")

    [target] = [t for t in targets(Results.load(tmp_path / "run.json")) if t.value]
    assert (target.value, target.aside, target.limit, target.holds) == (4, 3, 5, False)


def test_a_continued_run_adds_only_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(runner.Runner, "_sample", lambda self, case, scratch: Sample(case, 1))
    quick, slow, failed = Case(OURS, "grep"), Case(RDD, "grep"), Case(OURS, "sort")
    results = Results(1, samples=[Sample(quick, 1), Sample(slow, 30), Sample(failed, error="no")])

    added = runner.Runner(results, tmp_path, 1).run([quick, slow, failed], repeats=2, budget=10)
    assert [sample.case for sample in added] == [failed, quick, failed]
    assert results.problems() == []


def test_parquet_outputs_agree_only_if_their_rows_do(tmp_path):
    def digest(name, *parts):
        (folder := tmp_path / name).mkdir()
        for number, texts in enumerate(parts):
            pq.write_table(pa.table({"text": texts}), folder / f"{number}.parquet")
        return outputs.digest(folder)

    assert digest("one", ["a\nb", "c"]) == digest("two", ["c"], ["a\nb"])
    assert digest("changed", ["a\nb", "C"]) != outputs.digest(tmp_path / "one")


def test_the_idle_share_is_that_of_the_least_busy_worker():
    times = [("a", 0, 100), ("b", 20, 60), ("b", 30, 50), ("b", 70, 90)]
    spans = [Span(None, *each, Ending.WON, False) for each in times]
    assert idle_share(spans, workers=2) == pytest.approx(0.4)
    assert idle_share(spans, workers=3) == 1


def test_idleness_in_the_commit_is_seen_from_the_processes():
    busy = [(0, 0, 0), (1, 0.5, 0), (3, 2.5, 2), (5, 4.5, 2), (6, 0, 0)]
    looks = [Look(time, {1: sealing, 2: other}) for time, sealing, other in busy]
    assert seen_idle_share(looks, 0.5, 5.5) == 0.5
