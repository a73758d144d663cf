"""Ray Data, with Python functions in `map_batches`, which its guide prefers to `map`."""

from collections import Counter, defaultdict
from typing import Any

import pyarrow as pa
import ray
from ray.data.block import BlockAccessor
from ray.data.datasource import BlockBasedFileDatasink

from benchmarks.jobs.records import PATTERN, postings
from benchmarks.peers.arguments import CORES, PARTITIONS, read_arguments

WHOLE_BLOCKS = {"batch_format": "pyarrow", "batch_size": None}


class TextSink(BlockBasedFileDatasink):  # type: ignore[misc]
    """Ray has no text writer, and its CSV writer quotes strings."""

    def write_block_to_file(self, block: BlockAccessor, file: Any) -> None:
        columns = [map(str, column.to_pylist()) for column in block.to_arrow().columns]
        file.write(("\n".join(map("\t".join, zip(*columns, strict=True))) + "\n").encode())


def wordcount(lines: Any) -> Any:
    def count(batch: Any) -> Any:
        counts = Counter(word for line in batch["text"].to_pylist() for word in line.split())
        return pa.table({"word": list(counts), "count": list(counts.values())})

    counts = lines.map_batches(count, **WHOLE_BLOCKS)
    return counts.groupby("word", num_partitions=PARTITIONS).sum("count")


def grep(lines: Any) -> Any:
    def keep(batch: Any) -> Any:
        found = [line for line in batch["text"].to_pylist() if PATTERN in line]
        return pa.table({"text": pa.array(found, pa.string())})

    return lines.map_batches(keep, **WHOLE_BLOCKS)


def sort(lines: Any) -> Any:
    def cut(batch: Any) -> Any:
        text = batch["text"].to_pylist()
        return pa.table({"key": [t[:10] for t in text], "rest": [t[11:] for t in text]})

    ray.data.DataContext.get_current().execution_options.preserve_order = True
    return lines.map_batches(cut, **WHOLE_BLOCKS).sort("key")


def index(lines: Any) -> Any:
    def invert(batch: Any) -> Any:
        pairs = [pair for line in batch["text"].to_pylist() for pair in postings(None, line)]
        return pa.table({"word": [p[0] for p in pairs], "line": [p[1] for p in pairs]})

    # One call for each partition: `map_groups` would build a table for each word.
    def count_distinct(batch: Any) -> Any:
        seen = defaultdict(set)
        for word, line in zip(batch["word"].to_pylist(), batch["line"].to_pylist(), strict=True):
            seen[word].add(line)
        return pa.table({"word": list(seen), "count": list(map(len, seen.values()))})

    partitions = lines.map_batches(invert, **WHOLE_BLOCKS).repartition(PARTITIONS, keys=["word"])
    return partitions.map_batches(count_distinct, **WHOLE_BLOCKS)


def main() -> None:
    name, source, output = read_arguments()
    job = {"wordcount": wordcount, "grep": grep, "sort": sort, "index": index}[name]
    ray.init("local", num_cpus=CORES, include_dashboard=False, _node_ip_address="127.0.0.1")
    ray.data.DataContext.get_current().enable_progress_bars = False
    job(ray.data.read_text(str(source))).write_datasink(TextSink(str(output), file_format="txt"))
    ray.shutdown()


if __name__ == "__main__":
    main()
