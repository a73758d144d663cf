"""Drains, evicts, grows, shrinks and runs out of memory, and prints each result and its target."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.spot.rows import ROWS
from tests.support.kind.cluster import Cluster
from tests.support.kind.commands import REPOSITORY

# Rounds run one after another, and the lists in a round side by side. Growth is a matter of how
# fast pods start, so it has the machine to itself.
ROUNDS = [[["evictions"], ["drain", "memory", "tail"]], [["growth"]]]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.spot", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument(
        "--cluster",
        type=Path,
        metavar="FOLDER",
        default=os.environ.get("MAPREDUCE_KIND", REPOSITORY / ".kind"),
        help="the folder of the cluster that make kind-demo keeps",
    )
    options = parser.parse_args()
    cluster = Cluster.standing(options.cluster)

    def measure(names: list[str]) -> bool:
        all_met = True
        for name in filter(options.rows.__contains__, names):
            row = ROWS[name](cluster)
            verdict = "met" if row.met else "MISSED"
            print(f"{name:10}{row.value:7.3g}{row.target:9g}  {verdict:8}{row.details}", flush=True)
            all_met &= row.met
        return all_met

    print(f"{'row':10}{'result':>7}{'at most':>9}", flush=True)
    with ThreadPoolExecutor() as pool:
        met = [each for lists in ROUNDS for each in pool.map(measure, lists)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
