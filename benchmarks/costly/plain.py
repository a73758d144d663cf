"""Embedding with no engine: two processes, each with half of the lines."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.costly.functions import BATCH, Model
from benchmarks.peers.arguments import read_arguments


def _embed(texts: list[str], part: Path) -> None:
    model = Model()
    vectors = [model.embed(texts[at : at + BATCH]) for at in range(0, len(texts), BATCH)]
    pq.write_table(pa.table({"text": texts, "result": pa.chunked_array(vectors)}), part)


if __name__ == "__main__":
    _, source, output = read_arguments()
    lines = source.read_text().splitlines()
    output.mkdir()
    half = int(os.fork() == 0)
    _embed(lines[half::2], output / f"{half}.parquet")
    if not half:
        os.wait()
