"""Which engine runs which workload, suite by suite."""

from benchmarks.results import Case
from benchmarks.workloads import CLIFFS, DOCUMENTS, EMPTY_TASKS, MAIN, REWRITING, ROWS, STREAMING

OURS, BATCHES = "mapreduce", "mapreduce, batches"
PIPELINE = "mapreduce, pipeline"
RDD, DATAFRAME, DASK = "PySpark RDD", "PySpark DataFrame", "Dask"
RAY, DUCKDB, HADOOP = "Ray Data", "DuckDB", "Hadoop Streaming"
FLOOR, BATCH_FLOOR = "the mapper alone", "the batch mapper alone"
DAFT, PLAIN, DISK = "Daft", "plain processes", "the disk alone"
PYTHON_PEERS = (RDD, DASK, RAY, DAFT)
MAIN_ENGINES = (OURS, *PYTHON_PEERS, DATAFRAME, DUCKDB)
BATCH_WORKLOADS = ("wordcount", "grep", "sort")
GROWING = ("wordcount", "sort")

BARE_PYTHON = Case("python", "start and exit")
SPARK_READS = Case(DATAFRAME, "reads our folders")
KIND_SMALL, KIND_POD = Case(OURS, "one task on kind"), Case("Job", "one task on kind")
KIND_TASKS = Case(OURS, "1,000 tasks on kind")
KIND_INDEXED = Case("Indexed Job", "30 tasks on kind")
KIND_TASK_COUNTS = {KIND_SMALL: 1, KIND_POD: 1, KIND_TASKS: 1000, KIND_INDEXED: 30}

SUITES: dict[str, list[Case]] = {
    "documents": [
        *(Case(engine, name) for name in DOCUMENTS for engine in (OURS, DAFT)),
        *(Case(engine, "documents") for engine in (PIPELINE, PLAIN)),
        *(Case(OURS, name) for name in REWRITING),
    ],
    "rows": [
        *(Case(engine, name) for name in ROWS for engine in (OURS, PLAIN, DAFT)),
        Case(PIPELINE, "parquet-rows"),
    ],
    "workloads": [
        *(Case(engine, "wordcount", 0) for engine in MAIN_ENGINES),
        Case(DASK, "sort", 0),  # It starts another scheduler.
        *(Case(engine, name) for name in MAIN for engine in MAIN_ENGINES),
    ],
    "batches": [
        Case(engine, name, size)
        for name in BATCH_WORKLOADS
        for size in (0, 1)
        for engine in (BATCHES, DUCKDB)
    ],
    "pipeline": [Case(engine, "wordcount", size) for size in (0, 1) for engine in (OURS, PIPELINE)],
    "cliffs": [
        *(Case(engine, "wordcount", 0) for engine in (OURS, RDD)),
        *(Case(engine, name) for name in CLIFFS for engine in (OURS, RDD)),
    ],
    "small": [
        *(Case(engine, "wordcount", 0) for engine in (OURS, DASK)),
        *(Case(OURS, name, size, workers=1) for name in EMPTY_TASKS for size in (0, 1)),
        BARE_PYTHON,
    ],
    "growth": [
        Case(OURS, "wordcount", 0),
        *(Case(OURS, name, size) for name in GROWING for size in (1, 10)),
        # A sort is checked against its input, but a word count needs a second opinion.
        *(Case(DUCKDB, "wordcount", size) for size in (1, 10)),
        *(Case(OURS, "wordcount", size, workers) for size in (0, 1) for workers in (1, 2)),
    ],
    "floor": [
        *(Case(FLOOR, name) for name in MAIN),
        Case(DISK, "sort"),
        Case(FLOOR, "wordcount", workers=1),
        *(Case(BATCH_FLOOR, name, size) for name in BATCH_WORKLOADS for size in (0, 1)),
    ],
    "hadoop": [
        Case(engine, name, size)
        for name in STREAMING
        for size in (0, 1)
        for engine in (OURS, HADOOP)
    ],
    "interchange": [SPARK_READS],
    "kind": list(KIND_TASK_COUNTS),
}
