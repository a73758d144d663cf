"""Seeded input. Each data set is made once for each size, and kept."""

import functools
import gzip
import shutil
import string
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.random import Generator

from benchmarks.jobs.records import PATTERN

VERSION = 1
"""Raise this when a generator changes, so that kept files are not used."""
MB = 1_000_000
RECORD_BYTES, KEY_BYTES = 100, 10
VOCABULARY, WORDS_PER_LINE = 200_000, 12
SMALLEST_LINES = 10
_BLOCK_LINES = 200_000
_SENTENCES_PER_DOCUMENT = 24
_NON_ASCII = "äéñøßабвгдежзαβγδ山川日月人水火木금수"

Lines = Callable[[Generator, int, int], bytes]
"""Makes a number of lines (the last argument), given the first one's number."""


@functools.cache
def _vocabulary(alphabet: str) -> Any:
    """Distinct words, the frequent ones shortest."""
    random = np.random.default_rng(0)
    found: dict[str, None] = {}
    while len(found) < VOCABULARY:
        letters = "".join(random.choice(list(alphabet), 10_000))
        lengths = random.integers(-1, 2, 1000).tolist()
        for start, extra in zip(range(0, 10_000, 10), lengths, strict=True):
            found[letters[start : start + 4 + len(str(len(found))) // 2 + extra]] = None
    return pa.array(list(found)[:VOCABULARY])


@functools.cache
def _zipf_table() -> Any:
    """Ranks, each repeated in proportion to 1 / rank. A look-up is quicker than a search."""
    repeats = np.rint(2 * VOCABULARY / np.arange(1, VOCABULARY + 1)).astype(np.int64)
    return np.repeat(np.arange(VOCABULARY, dtype=np.int32), repeats)


def _words(random: Generator, count: int, alphabet: str = string.ascii_lowercase) -> Any:
    return _vocabulary(alphabet).take(random.choice(_zipf_table(), count))


def _sentences(random: Generator, count: int, alphabet: str = string.ascii_lowercase) -> Any:
    starts = np.arange(count + 1, dtype=np.int32) * WORDS_PER_LINE
    words = _words(random, count * WORDS_PER_LINE, alphabet)
    return pc.binary_join(pa.ListArray.from_arrays(starts, words), " ")


def _join(*columns: Any) -> bytes:
    """One line for each row of the columns. A string stands for a column of itself."""
    texts = [c if isinstance(c, str) else pc.cast(c, pa.string()) for c in columns]
    lines = pc.binary_join_element_wise(*texts, "\n", "")
    return bytes(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])


def _text(random: Generator, first: int, count: int) -> bytes:
    return _join(_sentences(random, count))


def _non_ascii(random: Generator, first: int, count: int) -> bytes:
    return _join(_sentences(random, count, _NON_ASCII))


def _numbered(random: Generator, first: int, count: int) -> bytes:
    return _join(np.arange(first, first + count), " ", _sentences(random, count))


def _records(random: Generator, first: int, count: int) -> bytes:
    """A key, a tab, a payload and a newline. One line in about 2,000 holds the grep pattern."""
    symbols = ((string.digits + string.ascii_letters) * 5)[:256].encode()
    letters = bytearray(random.bytes(count * RECORD_BYTES)).translate(symbols)
    rows = np.frombuffer(letters, np.uint8).reshape(count, RECORD_BYTES)
    rows[:, KEY_BYTES], rows[:, -1] = ord("\t"), ord("\n")
    # Even the smallest input has a match.
    rows[0, 50 : 50 + len(PATTERN)] = list(PATTERN.encode())
    return bytes(letters)


def _orders(random: Generator, first: int, count: int) -> list[Any]:
    amounts = [random.integers(1, limit, count) for limit in (10, 100_000)]
    return [np.arange(first, first + count), _words(random, count), _words(random, count), *amounts]


def _orders_csv(random: Generator, first: int, count: int) -> bytes:
    order, customer, product, quantity, cents = _orders(random, first, count)
    return _join(order, ",", customer, ',"', product, ', boxed",', quantity, ",", cents)


def _orders_jsonl(random: Generator, first: int, count: int) -> bytes:
    order, customer, product, quantity, cents = _orders(random, first, count)
    return _join(
        *('{"order":', order, ',"customer":"', customer, '","product":"', product),
        *(', boxed","quantity":', quantity, ',"cents":', cents, "}"),
    )


def _documents(random: Generator, first: int, count: int) -> bytes:
    """About 2 kB each, with a score that is even between 0 and 1."""
    lengths = random.integers(5, 2 * _SENTENCES_PER_DOCUMENT - 4, count)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    sentences = pc.ascii_capitalize(_sentences(random, starts[-1]))
    texts = pc.binary_join(pa.ListArray.from_arrays(starts, sentences), ". ").to_pylist()
    sites, scores = _words(random, count).to_pylist(), random.random(count).round(4).tolist()
    return msgspec.json.Encoder().encode_lines(
        {"id": n, "url": f"https://{site}.example/{n}", "lang": "en", "score": score, "text": text}
        for n, (site, score, text) in enumerate(zip(sites, scores, texts, strict=True), first)
    )


def _numbers(random: Generator, first: int, count: int) -> bytes:
    return b"".join(b"%06d\n" % number for number in range(first, first + count))


def _as_gzip(files: list[Path]) -> None:
    for file in files:
        Path(f"{file}.gz").write_bytes(gzip.compress(file.read_bytes(), 6, mtime=0))


def _as_one_gzip(files: list[Path]) -> None:
    with gzip.GzipFile(f"{files[0]}.gz", "wb", 6, mtime=0) as archive:
        archive.writelines(file.read_bytes() for file in files)


def _as_one_zstd(files: list[Path]) -> None:
    with pa.CompressedOutputStream(f"{files[0]}.zst", "zstd") as archive:
        archive.writelines(file.read_bytes() for file in files)


def _as_parquet(files: list[Path]) -> None:
    for file in files:
        pq.write_table(pyarrow.csv.read_csv(file), file.with_suffix(".parquet"))


@dataclass(frozen=True)
class Dataset:
    make: Lines
    lines: int
    files: int = 8
    extension: str = ".txt"
    header: bytes = b""
    store: Callable[[list[Path]], None] | None = None
    """Writes the files again in another form, which takes their place."""

    def lines_at(self, size: float) -> int:
        return max(SMALLEST_LINES, round(self.lines * size))


_CSV_HEADER = b"order,customer,product,quantity,cents\n"
DATASETS = {
    "text": Dataset(_text, 3_400_000),
    "short-text": Dataset(_text, 850_000),
    "non-ascii": Dataset(_non_ascii, 850_000),
    "numbered": Dataset(_numbered, 850_000),
    "short-numbered": Dataset(_numbered, 425_000),
    "records": Dataset(_records, 500 * MB // RECORD_BYTES),
    "many-records": Dataset(_records, 1000 * MB // RECORD_BYTES, files=16),
    "orders-csv": Dataset(_orders_csv, 4_000_000, 8, ".csv", _CSV_HEADER),
    "orders-jsonl": Dataset(_orders_jsonl, 4_000_000, 8, ".jsonl"),
    "orders-parquet": Dataset(_orders_csv, 4_000_000, 8, ".csv", _CSV_HEADER, _as_parquet),
    "documents": Dataset(_documents, 200_000, 16, ".jsonl", store=_as_gzip),
    "documents-one-gzip": Dataset(_documents, 200_000, 16, ".jsonl", store=_as_one_gzip),
    "documents-one-zstd": Dataset(_documents, 200_000, 16, ".jsonl", store=_as_one_zstd),
    "numbers": Dataset(_numbers, 2000, files=1),
}


def prepare(name: str, size: float, cache: Path) -> Path:
    """The folder of a data set at a multiple of its full size. Size 0 is one file of ten lines."""
    dataset = DATASETS[name]
    lines = dataset.lines_at(size)
    folder = cache / f"{name}-{lines}-v{VERSION}"
    if folder.exists():
        return folder
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    files = 1 if lines == SMALLEST_LINES else min(dataset.files, lines)
    for number in range(files):
        random = np.random.default_rng([VERSION, number])
        start, end = lines * number // files, lines * (number + 1) // files
        with open(partial / f"{number:02}{dataset.extension}", "wb") as file:
            file.write(dataset.header)
            for first in range(start, end, _BLOCK_LINES):
                file.write(dataset.make(random, first, min(_BLOCK_LINES, end - first)))
    if dataset.store:
        dataset.store(made := sorted(partial.iterdir()))
        for path in made:
            path.unlink()
    return partial.rename(folder)
