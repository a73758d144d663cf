"""Pipelines written in Python. Each becomes an ordinary MapReduceJob, which `client/` runs.

`dataset.py` builds a graph, `compiler.py` cuts it into steps, `packing.py` turns their functions
into the job's code, and `running.py` runs the job and reads its results. What needs numpy
is imported where it is used, since a job that only writes would wait for it.
"""
