"""What no engine can avoid: plain processes call the mapper for each line, and drop its pairs.

To leave out reading and splitting, a file's first MiB stands in for each later one.

`python -m benchmarks.floor WORKLOAD FOLDER PROCESSES`
"""

import multiprocessing
import sys
from collections import deque
from itertools import chain, cycle, repeat
from pathlib import Path

from benchmarks.jobs import records
from benchmarks.workloads import WORKLOADS

_BLOCK_BYTES = 1 << 20


def call_mapper(name: str, path: Path) -> None:
    mapper = getattr(records, WORKLOADS[name].mapper)
    with open(path, "rb") as file:
        block = file.read(_BLOCK_BYTES) + file.readline()
    lines = block.decode().splitlines()
    calls = len(lines) * path.stat().st_size // max(1, len(block))
    deque(chain.from_iterable(map(mapper, repeat(None, calls), cycle(lines))), maxlen=0)


if __name__ == "__main__":
    workload, folder, processes = sys.argv[1:]
    with multiprocessing.Pool(int(processes)) as pool:
        pool.starmap(call_mapper, zip(repeat(workload), Path(folder).iterdir()), chunksize=1)
