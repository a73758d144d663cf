"""Checks that Spark reads our CSV, JSON Lines and Parquet folders as they stand."""

import json
from pathlib import Path

from benchmarks.engines import mapreduce_run
from benchmarks.environments import peer_variables, peers_python, variables
from benchmarks.measure import isolated, measure
from benchmarks.outputs import WrongOutputError

OUTPUTS = {
    "csv": {"format": "csv"},
    "jsonl": {"format": "jsonl"},
    "parquet": {"format": "parquet"},
    "by-key": {"format": "parquet", "folder": {"function": "by_key"}},
    "by-count": {"format": "parquet", "folder": {"function": "by_count", "omitColumns": True}},
}
ROWS = [
    {"key": "plain", "count": 1, "share": 0.5, "note": "text"},
    {"key": "comma", "count": -2, "share": 1.25, "note": "a, b"},
    {"key": "日本語", "count": 2**40, "share": 3.0, "note": None},
    {"key": "quote", "count": 4, "share": 0.0, "note": 'a "b"\nc'},
]
# The first and last of the four parts stay empty.
CODE = """
def mapper(_, row):
    yield row.pop("key"), row

def partitioner(key, partitions):
    return 1 + len(key) % 2

def reducer(key, rows):
    for row in rows:
        yield key, row

def by_key(key, row):
    return f"key={key}"

def by_count(key, row):
    return f"count={row['count']}"
"""


def check_spark_reads(scratch: Path, timeout: float) -> None:
    (scratch / "rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in ROWS))
    for name, output in OUTPUTS.items():
        spec = {
            "code": {"inline": CODE},
            "inputs": [{"path": "rows.jsonl"}],
            "output": {"path": name, **output},
            "partitions": 4,
        }
        measure(mapreduce_run(spec, scratch), scratch, variables(scratch), timeout)
    command = isolated([peers_python(), "-m", "benchmarks.peers.spark_reads"])
    measure(command, scratch, peer_variables(scratch), timeout)
    found = json.loads((scratch / "found.json").read_text())
    for name in OUTPUTS:
        if found[name] != sorted(ROWS, key=lambda row: str(row["key"])):
            raise WrongOutputError(f"Spark read the {name} folder as {found[name]}")
