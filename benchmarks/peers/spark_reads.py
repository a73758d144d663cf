"""Reads the output folders in the working folder, and writes their rows to `found.json`."""

import json
from pathlib import Path

from benchmarks.peers.spark_dataframe import session


def main() -> None:
    with session() as spark:
        frames = {
            # Spark follows RFC 4180's quoting only when it is told to.
            "csv": spark.read.csv("csv", header=True, inferSchema=True, multiLine=True, escape='"'),
            "jsonl": spark.read.json("jsonl"),
            "parquet": spark.read.parquet("parquet"),
            "by-key": spark.read.parquet("by-key"),
            "by-count": spark.read.parquet("by-count"),
        }
        found = {
            name: [row.asDict() for row in sorted(frame.collect(), key=lambda row: row.key)]
            for name, frame in frames.items()
        }
    Path("found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
