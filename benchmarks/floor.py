"""What no engine can avoid: plain processes call the mapper on each line, and drop its pairs.

To leave out reading and splitting, a file's first MiB stands in for each later one.

`python -m benchmarks.floor WORKLOAD FOLDER PROCESSES [BATCH_ROWS]`
"""

import multiprocessing
import sys
from collections import deque
from itertools import chain, cycle, islice, repeat
from pathlib import Path

from benchmarks.workloads import WORKLOADS

_BLOCK_BYTES = 1 << 20


def call_mapper(name: str, path: Path, batch_rows: int = 0) -> None:
    with open(path, "rb") as file:
        block = file.read(_BLOCK_BYTES) + file.readline()
    lines = block.decode().splitlines()
    count = len(lines) * path.stat().st_size // max(1, len(block))
    if batch_rows:
        import pyarrow as pa

        from benchmarks.jobs import batches

        batch = pa.record_batch({"value": list(islice(cycle(lines), min(count, batch_rows)))})
        parts = (batch.slice(0, count - done) for done in range(0, count, batch_rows))
        outputs = map(getattr(batches, WORKLOADS[name].mapper), parts)
    else:
        from benchmarks.jobs import records

        outputs = map(getattr(records, WORKLOADS[name].mapper), repeat(None, count), cycle(lines))
    deque(chain.from_iterable(outputs), maxlen=0)


if __name__ == "__main__":
    workload, folder, processes, *rows = sys.argv[1:]
    calls = [(workload, path, *map(int, rows)) for path in Path(folder).iterdir()]
    with multiprocessing.Pool(int(processes)) as pool:
        pool.starmap(call_mapper, calls, chunksize=1)
