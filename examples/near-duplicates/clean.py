"""Drops short pages from a corpus, and keeps the first of each set of exact or near copies."""

from pathlib import Path

import mapreduce_operator as mr

data = Path(__file__).parent / "data"
pages = mr.read(data / "corpus/*.jsonl").filter(lambda page: len(page["text"]) > 200)
kept = pages.near_distinct("text", threshold=0.8)
kept.write(data / "output/near-duplicates", format="jsonl", if_exists="replace")
