"""The Sort Benchmark's checks, used on every output: a count, a sum of CRC-32s, and the order."""

import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pyarrow.parquet as pq

from benchmarks.datasets import KEY_BYTES, RECORD_BYTES
from benchmarks.workloads import Workload

_BLOCK_BYTES = 1 << 20


class WrongOutputError(Exception):
    pass


def _parts(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if not path.name.startswith(("_", ".")))


def _blocks(part: Path) -> Iterator[bytes]:
    """Whole lines. A row of Parquet is a line of JSON."""
    if part.suffix == ".parquet":
        encode = msgspec.json.Encoder().encode_lines
        yield from (encode(rows.to_pylist()) for rows in pq.ParquetFile(part).iter_batches(1024))
        return
    with open(part, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline()


def digest(folder: Path) -> str:
    """The same for any order of the lines, and any division into files."""
    count = checksum = 0
    for part in _parts(folder):
        for block in _blocks(part):
            lines = block.removesuffix(b"\n").split(b"\n")
            count += len(lines)
            checksum += sum(map(zlib.crc32, lines))
    return f"{count} lines, checksum {checksum:x}"


def _input_digest(folder: Path) -> str:
    kept = folder.with_suffix(".digest")
    if not kept.exists():
        kept.write_text(digest(folder))
    return kept.read_text()


def _check_order(folder: Path, across_parts: bool) -> None:
    last = b""
    for part in _parts(folder):
        last = last if across_parts else b""
        for block in _blocks(part):
            keys = np.ndarray(len(block) // RECORD_BYTES, f"S{KEY_BYTES}", block, 0, RECORD_BYTES)
            if keys[0] < last or (keys[1:] < keys[:-1]).any():
                raise WrongOutputError(f"{part.name} is out of order")
            last = keys[-1]


def check(workload: Workload, source: Path, output: Path) -> str:
    """The output's digest, which the caller compares with other engines'."""
    found = digest(output)
    if found.startswith("0 lines"):
        raise WrongOutputError("there is no output")
    if workload.copies_input and found != (expected := _input_digest(source)):
        raise WrongOutputError(f"the output has {found}, but the input has {expected}")
    if workload.order != "none":
        _check_order(output, across_parts=workload.order == "total")
    return found
