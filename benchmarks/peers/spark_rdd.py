"""PySpark's RDD API. Apart from grep and sort, it calls the functions that `mapreduce run` gets."""

import csv
import json
import os
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from operator import add
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext

from benchmarks.jobs import records
from benchmarks.peers.arguments import CORES, PARTITIONS, SPARK_SETTINGS, read_arguments
from benchmarks.workloads import WORKLOADS, Workload


def as_line(pair: tuple[Any, Any]) -> str:
    key, value = pair
    if type(key) is tuple:
        key = "\t".join(map(str, key))
    if type(value) is tuple:
        value = "\t".join(map(str, value))
    return f"{key}\t{value}"


def read(context: Any, source: Path) -> Any:
    lines, first = context.textFile(str(source)), min(source.iterdir())
    if first.suffix == ".jsonl":
        return lines.map(json.loads)
    if first.suffix == ".csv":
        with open(first) as file:
            header = file.readline().rstrip()
        return lines.mapPartitions(
            lambda part: csv.DictReader(filter(header.__ne__, part), header.split(","))
        )
    return lines


def map_and_reduce(values: Any, workload: Workload) -> Any:
    mapper = getattr(records, workload.mapper)

    def map_partition(part: Iterable[Any]) -> Iterator[Any]:
        return chain.from_iterable(map(mapper, repeat(None), part))

    pairs, partitions = values.mapPartitions(map_partition), workload.partitions or PARTITIONS
    if workload.reducer in ("sum", "add_up"):
        return pairs.reduceByKey(add, partitions)
    reducer = getattr(records, str(workload.reducer))
    return pairs.groupByKey(partitions).flatMap(lambda group: reducer(*group))


def main() -> None:
    name, source, output = read_arguments()
    settings = SparkConf().setMaster(f"local[{CORES}]").setAll(SPARK_SETTINGS.items())
    settings.setAll(json.loads(os.environ.get("SPARK_SETTINGS", "{}")).items())  # For a cluster.
    with SparkContext(conf=settings) as context:
        values, pattern = read(context, source), records.PATTERN
        if name == "grep":
            lines = values.filter(lambda line: pattern in line)
        elif name == "sort":
            lines = values.sortBy(lambda line: line[:10], numPartitions=WORKLOADS[name].partitions)
        else:
            lines = map_and_reduce(values, WORKLOADS[name]).map(as_line)
        lines.saveAsTextFile(str(output))


if __name__ == "__main__":
    main()
