"""PySpark's DataFrame API, with built-in expressions only: no Python runs for a record."""

from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from benchmarks.jobs.records import PATTERN
from benchmarks.peers.arguments import CORES, PARTITIONS, SPARK_SETTINGS, read_arguments


def wordcount(lines: Any) -> Any:
    return lines.select(sql.explode(sql.split("value", " ")).alias("word")).groupBy("word").count()


def grep(lines: Any) -> Any:
    return lines.filter(lines.value.contains(PATTERN))


def sort(lines: Any) -> Any:
    return lines.orderBy(sql.substring("value", 1, 10))


def index(lines: Any) -> Any:
    split = lines.select(sql.split("value", " ", 2).alias("halves"))
    postings = split.select(
        split.halves[0].cast("long").alias("line"),
        sql.explode(sql.split(split.halves[1], " ")).alias("word"),
    )
    return postings.groupBy("word").agg(sql.count_distinct("line").alias("count"))


def session() -> Any:
    return (
        SparkSession.builder.master(f"local[{CORES}]")
        .config(map=SPARK_SETTINGS)
        .config("spark.sql.shuffle.partitions", PARTITIONS)
        .getOrCreate()
    )


def main() -> None:
    name, source, output = read_arguments()
    job = {"wordcount": wordcount, "grep": grep, "sort": sort, "index": index}[name]
    with session() as spark:
        rows = job(spark.read.text(str(source)))
        rows.select(sql.concat_ws("\t", *rows.columns)).write.text(str(output))


if __name__ == "__main__":
    main()
