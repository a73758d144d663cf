"""Dask bags, on their default scheduler of processes except for the sort."""

from operator import itemgetter, or_
from pathlib import Path
from typing import Any

import dask
import dask.bag

from benchmarks.jobs.records import PATTERN, postings
from benchmarks.peers.arguments import CORES, PARTITIONS, read_arguments


def write(lines: Any, output: Path) -> None:
    lines.to_textfiles(f"{output}/part-*", last_endline=True)


def wordcount(lines: Any, output: Path) -> None:
    counts = lines.map(str.split).flatten().frequencies()
    write(counts.starmap("{}\t{}".format), output)


def grep(lines: Any, output: Path) -> None:
    write(lines.filter(lambda line: PATTERN in line).map(str.rstrip), output)


def sort(lines: Any, output: Path) -> None:
    """A bag cannot sort. Dask's advice is a data frame, persisted, on its distributed scheduler."""
    from distributed import Client

    pairs = lines.map(lambda line: (line[:10], line[11:-1]))
    frame = pairs.to_dataframe(meta={"key": "string", "rest": "string"})
    with Client(n_workers=CORES, threads_per_worker=1, dashboard_address=None):
        ordered = frame.persist().sort_values("key", npartitions=PARTITIONS)
        ordered.to_csv(f"{output}/part-*", sep="\t", header=False, index=False)


def with_line(seen: set[int], posting: tuple[str, int]) -> set[int]:
    seen.add(posting[1])
    return seen


def index(lines: Any, output: Path) -> None:
    """Dask's advice is `foldby` in place of `groupby`."""
    pairs = lines.map(lambda line: postings(None, line)).flatten()
    seen = pairs.foldby(itemgetter(0), with_line, set, or_)
    write(seen.starmap(lambda word, numbers: f"{word}\t{len(numbers)}"), output)


def main() -> None:
    name, source, output = read_arguments()
    job = {"wordcount": wordcount, "grep": grep, "sort": sort, "index": index}[name]
    # By default a process takes six tasks at once, which leaves the other idle on few files.
    with dask.config.set(scheduler="processes", num_workers=CORES, chunksize=1):
        job(dask.bag.read_text(f"{source}/*"), output)


if __name__ == "__main__":
    main()
