"""`good_documents` in `records.py`, as a pipeline."""

import sys

from records import clean, is_good

import mapreduce_operator as mr

source, output = sys.argv[1:]
mr.read(source).filter(is_good).map(clean).write(output, format="parquet")
