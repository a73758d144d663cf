"""Not run, but checked by mypy: each operation's result has the type that an editor should show."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, assert_type

import mapreduce_operator as mr
from mapreduce_operator import Dataset


@dataclass
class Doc:
    text: str


class Score:
    def __call__(self, doc: Doc) -> float:
        return 0.0


class Embed:
    def __call__(self, docs: list[Doc]) -> list[bytes]:
        return []


async def fetch(doc: Doc) -> int:
    return 0


async def links(doc: Doc) -> AsyncIterator[Path]:
    yield Path()


def longest(size: int, docs: Iterator[Doc]) -> Iterator[str]:
    yield max(doc.text for doc in docs)


docs = mr.read(Path("in")).map(Doc).filter(lambda doc: doc.text.isupper())
assert_type(docs, Dataset[Doc])
assert_type(mr.read("in").map(lambda row: row["text"]), Dataset[Any])
assert_type(docs.map(lambda doc: doc.text).take(1), list[str])
assert_type(docs.map(Score), Dataset[float])
assert_type(docs.map(fetch, concurrency=8), Dataset[int])
assert_type(docs.flat_map(lambda doc: doc.text.split()), Dataset[str])
assert_type(docs.flat_map(links), Dataset[Path])
assert_type(docs.map_batches(Embed, batch_size=64), Dataset[bytes])
assert_type(docs.distinct("text").sort_by(lambda doc: doc.text).collect(), list[Doc])

by_size = docs.group_by(lambda doc: len(doc.text))
assert_type(by_size.count(), Dataset[tuple[int, int]])
assert_type(by_size.max(lambda doc: doc.text), Dataset[tuple[int, str]])
assert_type(by_size.map_groups(longest), Dataset[str])

words = mr.from_items(["a"])
assert_type(docs.join(words, "text", right_on=lambda word: word.lower()), Dataset[tuple[Doc, str]])
assert_type(docs.join(words, "text", how="left"), Dataset[tuple[Doc, str | None]])
assert_type(docs.join(words, "text", how="anti"), Dataset[Doc])
assert_type(docs.union(words), Dataset[Doc | str])
assert_type(words.repeat(lambda each: each.map(lambda word: word[1:])), Dataset[str])

docs.map(lambda doc: doc.txet)  # type: ignore[attr-defined]
