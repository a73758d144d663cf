"""What job authors import, and what runs in a worker.

`from mapreduce import task` is for a job's code, and `from mapreduce import testing` for its tests.
"""
