"""Word count as a pipeline. Its manifest calls `words` in `records.py`."""

import sys

import mapreduce_operator as mr

source, output = sys.argv[1:]
mr.read(source).flat_map(str.split).group_by().count().write(output)
