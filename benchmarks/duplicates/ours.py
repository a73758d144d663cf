"""Takes the corpus, the output folder and, unless it is left to `near_distinct`, the bands."""

import sys

import mapreduce_operator as mr
from benchmarks.duplicates.settings import NGRAM, THRESHOLD

source, output, *given = sys.argv[1:]
bands = int(given[0]) if given else None
docs = mr.read(f"{source}/*.jsonl")
kept = docs.near_distinct("text", THRESHOLD, ngram=NGRAM, bands=bands)
kept.write(output, format="jsonl")
