"""What a person would write with no engine: a pool of processes, each taking a file at a time.

Documents are read with gzip and msgspec, and written with pyarrow. Rows are only read, with
pyarrow, and given to the mapper.

`python -m benchmarks.plain WORKLOAD FOLDER OUTPUT`
"""

import gzip
import multiprocessing
from collections import deque
from itertools import chain, repeat
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.jobs import records
from benchmarks.peers.arguments import CORES, read_arguments
from benchmarks.workloads import DOCUMENTS, WORKLOADS

_BATCH_ROWS = 4096


def write_documents(name: str, path: Path, output: Path) -> None:
    mapper, decode = getattr(records, WORKLOADS[name].mapper), msgspec.json.Decoder().decode
    with gzip.open(path) as lines:
        rows = [row for line in lines for _, row in mapper(None, decode(line))]
    pq.write_table(pa.Table.from_pylist(rows), output / f"{path.name}.parquet")


def read_rows(name: str, path: Path, _: Path) -> None:
    mapper = getattr(records, WORKLOADS[name].mapper)
    if path.suffix == ".parquet":
        batches = pq.ParquetFile(path).iter_batches(_BATCH_ROWS, use_threads=False)
    else:
        batches = pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(use_threads=False))
    for batch in batches:
        deque(chain.from_iterable(map(mapper, repeat(None), batch.to_pylist())), maxlen=0)


if __name__ == "__main__":
    workload, source, folder = read_arguments()
    folder.mkdir()
    function = write_documents if workload in DOCUMENTS else read_rows
    with multiprocessing.Pool(CORES) as pool:
        pool.starmap(function, [(workload, path, folder) for path in source.iterdir()], chunksize=1)
