"""Functions that take one record at a time. PySpark's RDD jobs call the same ones."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

Pairs = Iterator[tuple[Any, Any]]
Row = dict[str, Any]

PATTERN = "xyz"
URL_START = "https://www.example.com/catalogue/2025/products/by-name/"


def words(_: Any, line: str) -> Pairs:
    for word in line.split():
        yield word, 1


def matches(_: Any, line: str) -> Pairs:
    if PATTERN in line:
        yield None, line


def key_and_rest(_: Any, line: str) -> Pairs:
    yield line[:10], line[11:]


def postings(_: Any, line: str) -> Pairs:
    first, *rest = line.split()
    number = int(first)
    for word in rest:
        yield word, number


def count_distinct(key: Any, values: Iterable[int]) -> Pairs:
    yield key, len(set(values))


def add_up(key: Any, values: Iterable[int]) -> Pairs:
    yield key, sum(values)


def bigrams(_: Any, line: str) -> Pairs:
    for bigram in pairwise(line.split()):
        yield bigram, 1


def places(_: Any, line: str) -> Pairs:
    first, *rest = line.split()
    number = int(first)
    for column, word in enumerate(rest):
        yield word, {"line": number, "column": column}


def last_place(word: str, found: Iterable[dict[str, int]]) -> Pairs:
    yield word, max((place["line"], place["column"]) for place in found)


def record_keys(_: Any, line: str) -> Pairs:
    yield line[:10], 1


def hot_postings(_: Any, line: str) -> Pairs:
    first, *rest = line.split()
    number = int(first)
    for word in rest:
        yield "HOT" if number % 10 else word, number


def url_postings(_: Any, line: str) -> Pairs:
    first, *rest = line.split()
    number = int(first)
    for word in rest:
        yield URL_START + word, number


def mixed_keys(_: Any, line: str) -> Pairs:
    for word in line.split():
        kind = len(word) % 4
        if kind == 0:
            yield word, 1
        elif kind == 1:
            yield int(word, 36), 1
        elif kind == 2:
            yield int(word, 36) + 0.5, 1
        else:
            yield (word, kind), 1


def spending(_: Any, order: Row) -> Pairs:
    yield order["customer"], int(order["quantity"]) * int(order["cents"])


def line_as_key(_: Any, line: str) -> Pairs:
    yield line, None


def is_good(document: Row) -> bool:
    return bool(document["score"] >= 0.2)


def clean(document: Row) -> Row:
    text = document["text"].lower()
    return {"id": document["id"], "url": document["url"], "text": text, "length": len(text)}


def good_documents(_: Any, document: Row) -> Pairs:
    if is_good(document):
        yield None, clean(document)


def noted_documents(_: Any, document: Row) -> Pairs:
    """Only the first has a note, so every part but the first is rewritten with that column."""
    yield None, clean(document) | ({} if document["id"] else {"note": "first"})


def with_total(order: Row) -> Row:
    total = int(order["quantity"]) * int(order["cents"])
    return {"customer": order["customer"], "product": order["product"], "total": total}


def is_large(order: Row) -> bool:
    """About one in ten."""
    return bool(order["total"] >= 550_000)


def large_orders(_: Any, order: Row) -> Pairs:
    if is_large(row := with_total(order)):
        yield None, row
