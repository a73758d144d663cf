"""Calls that may wait, overlap, fail or be skipped. A plain function with no options needs none.

A `Call` goes to `OrderedCalls`, which gives back its `Outcome` in input order. `Replay` takes
outcomes to the task's sink, counters and list of skipped records.
"""
