"""The jobs, their input, and what their output must be."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.costly.functions import BATCH
from benchmarks.outputs import WrongOutputError
from benchmarks.suites import OURS, RAY

DAFT, PLAIN, ONE_WORKER = "Daft", "two plain processes", "one worker"
CONCURRENCY, LIMIT = 200, 200
_WORDS = "the a river ferry harvest baker quiet late storm bread carries sells near under old town"
_CALLING = {"function": "calling_mapper", "concurrency": CONCURRENCY}
_EMBEDDING = {"function": "EmbeddingMapper", "batchSize": BATCH, "stateless": True}
_REDUCING = {"mapper": {"function": "by_line"}, "reducer": {"function": "slow_reducer"}}


@dataclass(frozen=True)
class Row:
    records: int
    workers: int
    step: dict[str, Any]
    engines: tuple[str, ...] = (OURS,)
    calls: bool = False


ROWS = {
    "map": Row(800, 8, {"mapper": {"function": "slow_mapper"}}, (OURS, ONE_WORKER, RAY, DAFT)),
    "reduce": Row(800, 8, _REDUCING, (OURS, ONE_WORKER)),
    "calls": Row(20_000, 2, {"mapper": _CALLING}, (OURS, RAY, DAFT), calls=True),
    "limit": Row(20_000, 2, {"mapper": _CALLING | {"rateLimit": f"{LIMIT}/s"}}, calls=True),
    "embed": Row(5_000, 2, {"mapper": _EMBEDDING}, (PLAIN, OURS, RAY, DAFT)),
}


def lines_of(row: str, scale: float) -> list[str]:
    numbers, choose = range(max(2, round(ROWS[row].records * scale))), random.Random(0).choices
    if row == "embed":
        return [" ".join([str(number), *choose(_WORDS.split(), k=20)]) for number in numbers]
    return [f"line-{number}" for number in numbers]


def check(row: str, lines: list[str], output: Path, reference: dict[str, Any]) -> None:
    """The first embedding, which is the plain processes', fills `reference`."""
    tables = [pq.read_table(part).to_pydict() for part in output.glob("*.parquet")]
    pairs = [pair for t in tables if t for pair in zip(t["text"], t["result"], strict=True)]
    if sorted(text for text, _ in pairs) != sorted(lines):
        raise WrongOutputError("the output does not have each line once")
    for text, result in pairs:
        if row == "embed":
            # The model is quantized for each batch, so a vector depends a little on the others.
            right = abs(np.dot(result, reference.setdefault(text, result)) - 1) < 0.03
        else:
            right = result == text.upper()
        if not right:
            raise WrongOutputError(f"the result for {text!r} is wrong")
