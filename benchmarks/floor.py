"""What no engine can avoid: plain processes read the lines, call the mapper and drop its pairs.

`python -m benchmarks.floor WORKLOAD FOLDER PROCESSES`
"""

import multiprocessing
import sys
from collections import deque
from itertools import chain, repeat
from pathlib import Path

from benchmarks.jobs import records
from benchmarks.workloads import WORKLOADS

_BLOCK_CHARACTERS = 1 << 17


def call_mapper(name: str, path: Path) -> None:
    mapper = getattr(records, WORKLOADS[name].mapper)
    with open(path, newline="\n") as file:
        while block := file.read(_BLOCK_CHARACTERS) + file.readline():
            lines = block.removesuffix("\n").split("\n")
            deque(chain.from_iterable(map(mapper, repeat(None), lines)), maxlen=0)


if __name__ == "__main__":
    workload, folder, processes = sys.argv[1:]
    with multiprocessing.Pool(int(processes)) as pool:
        pool.starmap(call_mapper, zip(repeat(workload), Path(folder).iterdir()), chunksize=1)
