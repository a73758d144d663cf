"""Compares `near_distinct` with datatrove's MinHash on a corpus with planted copies.

Exits with 1 if a job fails or an output is wrong. A missed target only shows in the report.
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from benchmarks.duplicates import corpus
from benchmarks.duplicates.settings import BANDS
from benchmarks.environments import CACHE, ROOT, compile_bytecode, peers_python, variables
from benchmarks.measure import CommandError, isolated, measure
from benchmarks.outputs import WrongOutputError
from benchmarks.targets import FLAT_MEMORY, Target

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
DOCUMENTS, COPIES = 40_000, 100_000
ROWS = {
    "datatrove": (DOCUMENTS, 0),
    "same-settings": (DOCUMENTS, 0),
    "default-bands": (DOCUMENTS, 0),
    "ten-times": (10 * DOCUMENTS, 0),
    "one-cluster": (DOCUMENTS, COPIES),
}
"""The documents of each row's corpus, and the further copies of one text."""
Figures = dict[str, float]


def sample(row: str, scale: float, cache: Path, scratch: Path) -> Figures:
    size, copies = (round(count * scale) for count in ROWS[row])
    documents, source = corpus.plan(size, copies), cache / f"duplicates-{size}-{copies}"
    corpus.write(documents, source)
    for file in source.iterdir():
        file.read_bytes()  # Into the page cache.
    paths = [str(source), str(output := scratch / "output")]
    if row == "datatrove":
        python = peers_python(cache / "duplicates-peers", REQUIREMENTS)
        command = [python, "-m", "benchmarks.duplicates.datatrove_stages", *paths]
    else:
        bands = [] if row == "default-bands" else [str(BANDS)]
        command = [sys.executable, "-m", "benchmarks.duplicates.ours", *paths, *bands]
    # datatrove imports our tokeniser.
    environment = variables(scratch) | {"PYTHONPATH": f"{ROOT}:{ROOT}/worker_image"}
    usage = measure(isolated(command), scratch, environment, timeout=600 * max(1, scale))
    recall, precision = corpus.score(documents, output)
    return {
        "seconds": usage.seconds,
        "MiB": usage.peak_mib,
        "recall": recall,
        "precision": precision,
    }


def targets(rows: dict[str, Figures]) -> Iterator[Target]:
    def ratio(figure: str, above: str, below: str) -> float | None:
        return rows[above][figure] / rows[below][figure] if {above, below} <= set(rows) else None

    for row in ("same-settings", "default-bands"):
        speed = ratio("seconds", "datatrove", row)
        yield Target(f"{row}: times as fast as datatrove", "at least", 2, speed)
        for figure in ("recall", "precision"):
            share = ratio(figure, row, "datatrove")
            yield Target(f"{row}: {figure}, over datatrove's", "at least", 1, share)
    for row in ("ten-times", "one-cluster"):
        growth = ratio("MiB", row, "same-settings")
        yield Target(f"{row}: peak memory, over the base size's", "at most", FLAT_MEMORY, growth)


def _report(samples: dict[str, list[Figures]]) -> None:
    rows = {
        row: {figure: statistics.median(each[figure] for each in found) for figure in found[0]}
        for row, found in samples.items()
    }
    print("\n| Row | Median seconds | Peak MiB | Recall | Precision |\n|---|---|---|---|---|")
    line = "| {row} | {seconds:.1f} | {MiB:.0f} | {recall:.4f} | {precision:.4f} |"
    for row, figures in rows.items():
        print(line.format(row=row, **figures))
    print("\n| Target | Bound | Measured | Holds |\n|---|---|---|---|")
    for target in (each for each in targets(rows) if each.value is not None):
        cells = [target.name, f"{target.bound} {target.limit:g}", f"{target.value:.4f}"]
        print("|", " | ".join(cells), "| yes |" if target.holds else "| no |")


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.duplicates", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="default: all")
    add("--rounds", type=int, default=3, help="runs of each row (default: 3)")
    add("--scale", type=float, default=1, help="multiplies the number of documents")
    add("--cache", type=Path, default=CACHE, help=f"for datatrove and corpora (default: {CACHE})")
    options = parser.parse_args()
    compile_bytecode()
    samples: dict[str, list[Figures]] = defaultdict(list)
    failed = False
    for row in options.rows * options.rounds:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                figures = sample(row, options.scale, options.cache.absolute(), Path(scratch))
        except (CommandError, WrongOutputError) as error:
            print(f"{row}: {error}", file=sys.stderr)
            failed = True
        else:
            print(f"{row}: {figures['seconds']:.1f} s", file=sys.stderr)
            samples[row].append(figures)
    _report(samples)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
