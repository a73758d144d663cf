"""The jobs that are measured. Every engine writes a job's result as the same lines or rows."""

from dataclasses import dataclass
from typing import Literal

BUILTINS = ("sum", "identity")


@dataclass(frozen=True)
class Workload:
    dataset: str
    mapper: str
    """A name in `jobs/records.py`, as are the combiner and a reducer that is not a builtin."""
    reducer: str | None = "sum"
    combiner: str | None = None
    partitions: int | None = None
    split_size: int | None = None
    order: Literal["none", "each part", "total"] = "none"
    copies_input: bool = False
    """The output holds exactly the input's lines."""
    output: Literal["text", "parquet"] = "text"
    pipeline: str = ""
    """The script in `jobs/` that does the same."""


MAIN = {
    "wordcount": Workload("text", "words", pipeline="wordcount_pipeline.py"),
    "grep": Workload("many-records", "matches", None),
    "sort": Workload(
        "records", "key_and_rest", "identity", partitions=4, order="total", copies_input=True
    ),
    "index": Workload("numbered", "postings", "count_distinct"),
}
DOCUMENTS = {
    name: Workload(name, "good_documents", None, output="parquet", pipeline="documents_pipeline.py")
    for name in ("documents", "documents-one-gzip", "documents-one-zstd")
}
ROWS = {
    f"{format}-rows": Workload(
        f"orders-{format}", "large_orders", None, output="parquet", pipeline="orders_pipeline.py"
    )
    for format in ("parquet", "csv")
} | {"parquet-sum": Workload("orders-parquet", "spending")}
REWRITING = {"rewritten-parts": Workload("documents", "noted_documents", None, output="parquet")}
CLIFFS = {
    "tuple-keys": Workload("short-text", "bigrams"),
    "dict-values": Workload("short-numbered", "places", "last_place"),
    "distinct-keys": Workload("records", "record_keys"),
    "hot-key": Workload("numbered", "hot_postings", "count_distinct"),
    "url-keys": Workload("numbered", "url_postings", "count_distinct"),
    "mixed-keys": Workload("short-text", "mixed_keys"),
    "non-ascii-keys": Workload("non-ascii", "words"),
    "python-combiner": Workload("short-text", "words", "add_up", combiner="add_up"),
    "1000-partitions": Workload("short-text", "words", partitions=1000),
    "csv-input": Workload("orders-csv", "spending"),
    "jsonl-input": Workload("orders-jsonl", "spending"),
}
# Each task gets one line of seven bytes.
EMPTY_TASKS = {
    "empty-maps": Workload("numbers", "line_as_key", "identity", split_size=7, copies_input=True),
    "empty-map-only": Workload("numbers", "line_as_key", None, split_size=7, copies_input=True),
}
# Here the functions are scripts in `jobs/`, or `cat`.
STREAMING = {
    "streaming-wordcount": Workload(
        "short-text", "streaming_words.py", "streaming_sum.py", "streaming_sum.py", partitions=4
    ),
    "streaming-sort": Workload(
        "records", "cat", "cat", partitions=4, order="each part", copies_input=True
    ),
}
WORKLOADS = MAIN | DOCUMENTS | ROWS | REWRITING | CLIFFS | EMPTY_TASKS | STREAMING
