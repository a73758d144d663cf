"""Daft, with Python in batch functions, which its guide gives as the fastest kind.

Where Python does most of the work, the function gets a process for each core. Elsewhere sending
the batches to those processes costs more than the GIL does.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import daft
import pyarrow as pa

from benchmarks.jobs import records
from benchmarks.peers.arguments import CORES, read_arguments
from benchmarks.workloads import DOCUMENTS, WORKLOADS

TEXT, INT = pa.large_string(), pa.int64()
FIELDS = {
    "good_documents": {"id": INT, "url": TEXT, "text": TEXT, "length": INT},
    "large_orders": {"customer": TEXT, "product": TEXT, "total": INT},
}


def flat_map(
    frame: Any, function: Callable[..., Any], fields: dict[str, Any], *, processes: bool = False
) -> Any:
    """`function` takes a batch's columns, and gives columns of any one length."""
    kind = pa.large_list(pa.struct(fields))

    def call(*series: Any) -> Any:
        columns = function(*(each.to_arrow() for each in series))
        arrays = [pa.array(c, type) for c, type in zip(columns, fields.values(), strict=True)]
        # A result for each row is required, so the first holds them all.
        offsets = pa.array([0] + [len(arrays[0])] * len(series[0]), INT)
        return pa.LargeListArray.from_arrays(offsets, pa.StructArray.from_arrays(arrays, fields))

    @daft.cls(max_concurrency=CORES if processes else None, use_process=processes)
    class Caller:
        @daft.method.batch(return_dtype=daft.DataType.from_arrow_type(kind))
        def batch(self, *series: Any) -> Any:
            return call(*series)

    found = frame.select(Caller().batch(*frame.columns).alias("found"))
    return found.explode("found", ignore_empty_and_null=True).select(daft.col("found").unnest())


def wordcount(lines: Any) -> Any:
    def count(text: Any) -> Any:
        counts = Counter(word for line in text.to_pylist() for word in line.split())
        return list(counts), list(counts.values())

    counts = flat_map(lines, count, {"word": TEXT, "count": INT}, processes=True)
    return counts.groupby("word").sum("count")


def grep(lines: Any) -> Any:
    def keep(text: Any) -> Any:
        found = [line for line in text.to_pylist() if records.PATTERN in line]
        # Cut at its tab, or the CSV writer would quote the line.
        return [line[:10] for line in found], [line[11:] for line in found]

    return flat_map(lines, keep, {"key": TEXT, "rest": TEXT})


def sort(lines: Any) -> Any:
    def cut(text: Any) -> Any:
        text = text.to_pylist()
        return [line[:10] for line in text], [line[11:] for line in text]

    return flat_map(lines, cut, {"key": TEXT, "rest": TEXT}).sort("key")


def index(lines: Any) -> Any:
    def invert(text: Any) -> Any:
        pairs = [pair for line in text.to_pylist() for pair in records.postings(None, line)]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    postings = flat_map(lines, invert, {"word": TEXT, "line": INT}, processes=True)
    return postings.groupby("word").agg(daft.col("line").count_distinct())


def map_rows(frame: Any, name: str) -> Any:
    mapper, names = getattr(records, name), frame.column_names

    def call(*columns: Any) -> Any:
        rows = pa.record_batch(list(columns), names).to_pylist()
        pairs = [pair for row in rows for pair in mapper(None, row)]
        if name in FIELDS:
            return [[row[field] for _, row in pairs] for field in FIELDS[name]]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    if name in FIELDS:
        return flat_map(frame, call, FIELDS[name], processes=name == "large_orders")
    pairs = flat_map(frame, call, {"key": TEXT, "value": INT}, processes=True)
    return pairs.groupby("key").sum("value")


def write_lines(frame: Any, output: Path) -> None:
    """Daft names its files at random, so they are numbered in the order in which it gives them."""
    files = frame.write_csv(str(output), delimiter="\t", header=False).to_pydict()["path"]
    for number, path in enumerate(files):
        (output / Path(path).name).rename(output / f"part-{number:05}")


def main() -> None:
    name, source, output = read_arguments()
    workload, files = WORKLOADS[name], f"{source}/*"
    if job := {"wordcount": wordcount, "grep": grep, "sort": sort, "index": index}.get(name):
        frame = job(daft.read_text(files))
    elif name in DOCUMENTS:
        frame = map_rows(daft.read_json(files), workload.mapper)
    else:
        read = daft.read_csv if workload.dataset == "orders-csv" else daft.read_parquet
        frame = map_rows(read(files), workload.mapper)
    if workload.output == "parquet":
        frame.write_parquet(str(output))
    else:
        write_lines(frame, output)


if __name__ == "__main__":
    main()
