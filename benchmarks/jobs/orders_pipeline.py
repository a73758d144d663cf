"""`large_orders` in `records.py`, as a pipeline."""

import sys

from records import is_large, with_total

import mapreduce_operator as mr

source, output = sys.argv[1:]
mr.read(source).map(with_total).filter(is_large).write(output, format="parquet")
